// SPDX-License-Identifier: MIT
/* Running the command so that it behaves, to its caller, as if kcache were not in between. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "escape.h"
#include "fail.h"
#include "run.h"

#define DEFAULT_PATH "/bin:/usr/bin"

enum { OUTPUT, ERRORS, SIGNALS, SOURCES };

struct child {
	pid_t pid;
	struct pollfd sources[SOURCES];
	bool ended;
	int wait_status;
	bool signalled;		/* it may have cut its work short, and still exit 0 */
	int write_error;
};

static int cannot_run(const char *name, int err)
{
	complain("cannot run %s: %s", quoted(name), strerror(err));
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* Returns 0 or an errno. */
static int try_program(struct command *command, const char *folder, int folder_len)
{
	struct stat file;

	if (snprintf(command->path, sizeof(command->path), "%.*s%s%s", folder_len, folder,
		     folder_len ? "/" : "", *command->argv) >= (int)sizeof(command->path))
		return ENAMETOOLONG;
	if (stat(command->path, &file))
		return ENOENT;
	return S_ISREG(file.st_mode) && !eaccess(command->path, X_OK) ? 0 : EACCES;
}

int find_program(struct command *command)
{
	const char *name = *command->argv, *folder = getenv("PATH") ?: DEFAULT_PATH;
	int worst = ENOENT, err;

	if (!*name || strchr(name, '/')) {
		err = try_program(command, "", 0);
		return err ? cannot_run(name, err) : EXIT_DONE;
	}
	do {
		int len = (int)strcspn(folder, ":");

		err = try_program(command, len ? folder : ".", len ?: 1);
		if (!err)
			return EXIT_DONE;
		if (err == EACCES)
			worst = err;
		folder += len;
	} while (*folder++);
	return cannot_run(name, worst);
}

int exec_command(const struct command *command)
{
	/* Other descriptors, such as that of <(...), would be input that the key does not cover. */
	if (dup2(command->input, STDIN_FILENO) >= 0) {
		closefrom(STDERR_FILENO + 1);
		execvp(command->path, command->argv);
	}
	return cannot_run(*command->argv, errno);
}

static void close_source(struct pollfd *source)
{
	if (source->fd >= 0)
		close(source->fd);
	source->fd = -1;
}

/* Those that would end us are taken through a descriptor, unless the caller ignores them. */
static void choose_signals(sigset_t *signals)
{
	static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	struct sigaction action;

	sigemptyset(signals);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		if (!sigaction(passed_on[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(signals, passed_on[i]);
	sigaddset(signals, SIGPIPE);
	sigaddset(signals, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
}

/* Returns 0 or an errno. */
static int start_child(struct child *child, const struct command *command)
{
	int output[2], errors[2], signal_fd;
	pid_t parent = getpid();
	sigset_t signals, old_mask;

	choose_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &old_mask);
	signal_fd = signalfd(-1, &signals, 0);
	if (signal_fd < 0 || pipe(output) || pipe(errors))
		return errno;
	child->pid = fork();
	if (child->pid < 0)
		return errno;
	if (!child->pid) {
		sigprocmask(SIG_SETMASK, &old_mask, NULL);
		/* If we are killed, a waiter starts the command again: do not run beside that. */
		if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent ||
		    dup2(output[1], STDOUT_FILENO) < 0 || dup2(errors[1], STDERR_FILENO) < 0)
			_exit(EXIT_CANNOT_EXECUTE);
		_exit(exec_command(command));
	}
	close(output[1]);
	close(errors[1]);
	child->sources[OUTPUT] = (struct pollfd){ .fd = output[0], .events = POLLIN };
	child->sources[ERRORS] = (struct pollfd){ .fd = errors[0], .events = POLLIN };
	child->sources[SIGNALS] = (struct pollfd){ .fd = signal_fd, .events = POLLIN };
	return 0;
}

static void pass_output(struct child *child, int source, struct record *record)
{
	int fd = source == OUTPUT ? STDOUT_FILENO : STDERR_FILENO;
	static char block[64 << 10];
	ssize_t len = read(child->sources[source].fd, block, sizeof(block));
	int err = len < 0 ? -errno : write_fully(fd, block, len);

	if (err)
		child->write_error = -err;
	/* After an error the command meets a closed pipe, as it would without us. */
	if (err || !len)
		close_source(&child->sources[source]);
	else
		add_to_record(record, fd, block, len);
}

static void pass_signal(struct child *child)
{
	struct signalfd_siginfo info;

	if (read(child->sources[SIGNALS].fd, &info, sizeof(info)) < 0 || info.ssi_signo == SIGPIPE)
		return;
	if (info.ssi_signo == SIGCHLD) {
		child->ended |= waitpid(child->pid, &child->wait_status, WNOHANG) == child->pid;
		return;
	}
	child->signalled = true;
	/* What was typed at the terminal has reached the command by itself. */
	if (!child->ended && (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP))
		kill(child->pid, (int)info.ssi_signo);
}

/* A caller such as a shell's loop tells death by SIGINT from an exit status. */
static int die_by(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	return 128 + number;
}

int record_command(const struct command *command, struct record *record, bool *whole)
{
	struct child child = { 0 };
	struct pollfd *sources = child.sources;
	int err = start_child(&child, command);

	*whole = false;
	if (err)
		return cannot_run(*command->argv, err);
	/* Like $(...), wait for all that hold the pipes; after a signal, only for the command. */
	while (!child.ended || sources[OUTPUT].fd >= 0 || sources[ERRORS].fd >= 0) {
		if (!poll(sources, SOURCES, child.ended && child.signalled ? 0 : -1))
			break;
		for (int source = OUTPUT; source <= ERRORS; source++)
			if (sources[source].revents)
				pass_output(&child, source, record);
		if (sources[SIGNALS].revents)
			pass_signal(&child);
	}
	if (child.write_error && child.write_error != EPIPE)
		return fail("cannot write the command's output: %s", strerror(child.write_error));
	if (WIFSIGNALED(child.wait_status))
		return die_by(WTERMSIG(child.wait_status));
	if (child.write_error && !child.wait_status)
		return die_by(SIGPIPE);
	*whole = !child.wait_status && !child.signalled;
	return WEXITSTATUS(child.wait_status);
}
