// SPDX-License-Identifier: MIT
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "util/escape.h"
#include "util/fail.h"
#include "link.h"
#include "problem.h"

#define SILENCE_MS	10000
/* For an address that drops packets, if the name has another. It allows for one lost SYN. */
#define DIAL_MS		2000
#define READ_BYTES	(256 << 10)
#define KEPT_BYTES	(16 << 20)

static const char *openssl_reason(void)
{
	unsigned long error = ERR_get_error();
	const char *reason = ERR_GET_LIB(error) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(error)) :
								 ERR_reason_error_string(error);

	ERR_clear_error();
	return reason ?: errno ? strerror(errno) : "it closed the connection";
}

static SSL_CTX *unusable(SSL_CTX *context, const char *what, const char *path)
{
	note_problem(PROBLEM_LASTING, "cannot use %s %s: %s", what, quoted(path), openssl_reason());
	SSL_CTX_free(context);
	return NULL;
}

SSL_CTX *tls_context(const char *cacert, const char *cert, const char *key)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	if (!context)
		return unusable(context, "the library", "OpenSSL");
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	if (!cacert)
		SSL_CTX_set_default_verify_paths(context);
	else if (!SSL_CTX_load_verify_locations(context, cacert, NULL))
		return unusable(context, "the authorities in", cacert);
	if (cert && !SSL_CTX_use_certificate_chain_file(context, cert))
		return unusable(context, "the certificate", cert);
	if (cert && !SSL_CTX_use_PrivateKey_file(context, key ?: cert, SSL_FILETYPE_PEM))
		return unusable(context, "the private key in", key ?: cert);
	return context;
}

static bool certifies(X509 *certificate, const char *host)
{
	if (!certificate || !*host)
		return false;
	return (is_numeric(host) ? X509_check_ip_asc(certificate, host, 0) :
				   X509_check_host(certificate, host, 0, 0, NULL)) == 1;
}

/* An attempt gave nothing. Returns 0 if it only has to wait. */
static int stalled(struct link *link)
{
	long verdict = link->tls ? SSL_get_verify_result(link->tls) : X509_V_OK;
	unsigned long error = ERR_peek_error();

	if (BIO_should_retry(link->bio)) {
		link->blocked_on = BIO_should_read(link->bio) ? POLLIN : POLLOUT;
		return 0;
	}
	if (verdict != X509_V_OK)
		return problem(PROBLEM_LASTING, "the certificate of %s is not trusted: %s; see --cacert",
			       link->name, X509_verify_cert_error_string(verdict));
	/* An alert is the server's verdict, mostly on this side's certificate. */
	if (ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_GET_REASON(error) >= SSL_AD_REASON_OFFSET &&
	    ERR_GET_REASON(error) <= SSL_AD_REASON_OFFSET + UINT8_MAX && !link->heard)
		return problem(PROBLEM_LASTING, "%s refuses the connection: %s; see --cert", link->name,
			       openssl_reason());
	if (link->connected && !link->heard && !link->tls)
		return problem(PROBLEM_PASSING, "%s hangs up without a reply; if it speaks TLS, use rediss://",
			       link->name);
	return problem(PROBLEM_PASSING, link->connected ? "lost %s: %s" : "cannot connect to %s: %s",
		       link->name, openssl_reason());
}

/* Nothing, and so no password, is sent before the certificate's name is checked. */
static int shake_hands(struct link *link)
{
	X509 *certificate;

	errno = 0;
	if (BIO_do_handshake(link->bio) <= 0)
		return stalled(link);
	ERR_clear_error();
	certificate = sk_X509_value(SSL_get_peer_cert_chain(link->tls), 0);
	if (!certifies(certificate, link->address.host) && !certifies(certificate, link->other_names[0]) &&
	    !certifies(certificate, link->other_names[1]))
		return problem(PROBLEM_LASTING, "the certificate of %s is for another host", link->name);
	link->connected = true;
	link->blocked_on = 0;
	return 0;
}

static int start_tls(struct link *link)
{
	const char *names[] = { link->address.host, link->other_names[0], link->other_names[1] };
	BIO *filter = BIO_new_ssl(link->context, 1);

	if (!filter)
		return no_memory();
	link->bio = BIO_push(filter, link->bio);
	BIO_get_ssl(filter, &link->tls);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (*names[i] && !is_numeric(names[i])) {
			SSL_set_tlsext_host_name(link->tls, names[i]);
			break;
		}
	}
	return shake_hands(link);
}

static void hang_up(struct link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	link->fd = -1;
}

/* Begin to connect to the name's next address. The last one failed with @err. */
static int dial_next(struct link *link, int err)
{
	while (link->untried) {
		const struct addrinfo *next = link->untried;

		hang_up(link);
		link->untried = next->ai_next;
		link->dialled_ms = 0;
		link->blocked_on = POLLOUT;
		link->fd = socket(next->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (link->fd >= 0 &&
		    (!connect(link->fd, next->ai_addr, next->ai_addrlen) || errno == EINPROGRESS))
			return 0;
		err = errno;
	}
	return problem(PROBLEM_PASSING, "cannot connect to %s: %s", link->name, strerror(err));
}

static int finish_dialling(struct link *link)
{
	int err = 0;

	getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
	if (err)
		return dial_next(link, err);
	setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	link->bio = BIO_new_socket(link->fd, BIO_NOCLOSE);
	if (!link->bio)
		return no_memory();
	if (link->context)
		return start_tls(link);
	link->connected = true;
	link->blocked_on = 0;
	return 0;
}

static int watch_dialling(struct link *link, int64_t now)
{
	if (link->dialled_ms && link->untried && now - link->dialled_ms >= DIAL_MS &&
	    dial_next(link, ETIMEDOUT))
		return -1;
	if (!link->dialled_ms) {
		link->dialled_ms = now;
		link->heard_ms = now;
	}
	return 0;
}

int link_open(struct link *link, const struct address *address, SSL_CTX *tls,
	      const char *node_name, const char *url_name)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char port[sizeof("65535")];

	*link = (struct link){ .address = *address, .other_names = { node_name, url_name },
			       .context = tls, .fd = -1 };
	resp_reader_init(&link->reader, RESP_LIMITS_DEFAULT);
	format_address(link->name, address);
	sprintf(port, "%u", address->port);
	if (getaddrinfo(address->host, port, &hints, &link->addresses))
		return problem(PROBLEM_PASSING, "cannot connect to %s: its name does not resolve",
			       link->name);
	link->untried = link->addresses;
	return dial_next(link, 0);
}

void link_close(struct link *link)
{
	BIO_free_all(link->bio);
	ERR_clear_error();
	hang_up(link);
	if (link->addresses)
		freeaddrinfo(link->addresses);
	resp_buf_free(&link->out);
	resp_buf_free(&link->requests);
	resp_buf_free(&link->in);
	resp_reader_reset(&link->reader);
}

void link_peer(const struct link *link, struct address *address)
{
	struct sockaddr_storage peer;
	socklen_t len = sizeof(peer);

	if (!getpeername(link->fd, (struct sockaddr *)&peer, &len))
		getnameinfo((struct sockaddr *)&peer, len, address->host, sizeof(address->host), NULL, 0,
			    NI_NUMERICHOST);
}

void link_expect(struct link *link, struct request request)
{
	if (link->answered == link->requests.len)
		link->heard_ms = request.sent_ms;
	resp_put_raw(&link->requests, &request, sizeof(request));
}

struct pollfd link_pollfd(const struct link *link)
{
	return (struct pollfd){ .fd = link->fd,
				.events = link->blocked_on | (link->connected ? POLLIN : 0) };
}

int link_send(struct link *link, int64_t now)
{
	size_t written;

	if (link->out.failed || link->requests.failed)
		return no_memory();
	if (!link->bio && watch_dialling(link, now))
		return -1;
	if (link->answered < link->requests.len && now - link->heard_ms > SILENCE_MS)
		return problem(PROBLEM_PASSING, "%s has not answered for %d s", link->name,
			       SILENCE_MS / 1000);
	while (link->connected && link->sent < link->out.len) {
		errno = 0;
		if (!BIO_write_ex(link->bio, link->out.data + link->sent, link->out.len - link->sent,
				  &written))
			return stalled(link);
		link->sent += written;
		if (link->sent >= link->out.len / 2) {
			resp_buf_consume(&link->out, link->sent);
			link->sent = 0;
		}
	}
	return 0;
}

int link_receive(struct link *link, int64_t now)
{
	size_t total = 0, got;

	if (!link->bio)
		return finish_dialling(link);
	if (!link->connected)
		return shake_hands(link);
	link->blocked_on = 0;
	/* The room exceeds a TLS record, so none is left half read, which poll() would not see. */
	do {
		char *room = resp_buf_reserve(&link->in, READ_BYTES);

		if (!room)
			return no_memory();
		errno = 0;
		if (!BIO_read_ex(link->bio, room, READ_BYTES, &got))
			return stalled(link);
		link->in.len += got;
		link->heard_ms = now;
		link->heard = true;
		total += got;
	} while (link->tls && total < READ_BYTES);
	return 0;
}

int link_next(struct link *link, const struct resp_value **reply, struct request *request)
{
	ssize_t len;

	if (link->parsed == link->in.len)
		return 0;
	len = resp_read_reply(&link->reader, link->in.data + link->parsed, link->in.len - link->parsed);
	if (len < 0)
		return problem(PROBLEM_LASTING, "cannot read a reply of %s: %s", link->name,
			       link->reader.error);
	if (!len)
		return 0;
	link->parsed += len;
	*reply = link->reader.reply;
	if ((*reply)->type == RESP_PUSH)
		return 1;
	if (link->answered == link->requests.len)
		return bad_reply(link->name);
	memcpy(request, link->requests.data + link->answered, sizeof(*request));
	link->answered += sizeof(*request);
	return 1;
}

void link_release(struct link *link, size_t len)
{
	resp_buf_consume(&link->in, len);
	link->parsed -= len;
	if (!link->in.len && link->in.room > KEPT_BYTES)
		resp_buf_free(&link->in);
	resp_buf_consume(&link->requests, link->answered);
	link->answered = 0;
}
