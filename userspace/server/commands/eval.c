// SPDX-License-Identifier: MIT
/* EVAL and SCRIPT. A script runs in the overlay, so stopping it changes nothing. */
#include <stdio.h>

#include "server/overlay/overlay.h"
#include "server/reply.h"
#include "server/script/cache.h"
#include "server/script/convert.h"
#include "server/script/globals.h"
#include "server/script/redis.h"
#include "server/store.h"

#define NO_SCRIPT	"NOSCRIPT No matching script. Please use EVAL."
#define CHUNK_NAME	"@user_script"

enum eval_variant {
	BY_SHA		= 1 << 0,
	READ_ONLY	= 1 << 1,
};

/* A script on its way to being compiled, and perhaps run. */
struct evaluation {
	struct client *client;
	const struct request *request;
	struct script *script;	/* NULL until it is in the cache */
	char sha[SHA_LEN];
	struct resp_str source;
	unsigned int flags;	/* of enum script_flags */
	bool loading;		/* for SCRIPT LOAD */
	size_t key_count;
	char error_place[SHA_LEN + LUA_IDSIZE + 48];
};

/* The first line of @source if that starts with "#!", without its line feed; else nothing. */
static struct resp_str shebang_of(struct resp_str source)
{
	if (source.len < 2 || memcmp(source.ptr, "#!", 2))
		source.len = 0;
	return resp_cut(&source, '\n');
}

/* The flags that have no effect are about states in which Redis refuses to start a script. */
static bool read_flags(struct evaluation *evaluation, struct resp_str flags)
{
	while (flags.len) {
		struct resp_str flag = resp_cut(&flags, ',');

		if (resp_is(flag, "no-writes")) {
			evaluation->flags |= SCRIPT_NO_WRITES;
		} else if (resp_is(flag, "allow-oom")) {
			evaluation->flags |= SCRIPT_ALLOW_OOM;
		} else if (!resp_is(flag, "allow-stale") && !resp_is(flag, "no-cluster") &&
			   !resp_is(flag, "allow-cross-slot-keys")) {
			reply_error(evaluation->client, "ERR Unexpected flag in script shebang: %.*s",
				    ECHO(flag));
			return false;
		}
	}
	return true;
}

static bool read_shebang(struct evaluation *evaluation)
{
	struct resp_str line = shebang_of(evaluation->source), word;
	struct client *client = evaluation->client;

	if (!line.len)
		return true;
	evaluation->flags = SCRIPT_HAS_SHEBANG;
	if (line.len == evaluation->source.len) {
		reply_error(client, "ERR Invalid script shebang");
		return false;
	}
	line.len -= line.ptr[line.len - 1] == '\r';
	word = resp_cut(&line, ' ');
	if (!resp_is(word, "#!lua")) {
		reply_error(client, "ERR Unexpected engine in script shebang: %.*s", ECHO(word));
		return false;
	}
	while (line.len) {
		struct resp_str option = resp_cut(&line, ' '), flags = option;

		if (!option.len)
			continue;
		if (!resp_is(resp_cut(&flags, '='), "flags")) {
			reply_error(client, "ERR Unknown lua shebang option: %.*s", ECHO(option));
			return false;
		}
		if (!read_flags(evaluation, flags))
			return false;
	}
	return true;
}

/* These two return false if they have replied with an error. */

static bool take_source(struct evaluation *evaluation, struct resp_str source)
{
	if (source.len > SCRIPT_MAX) {
		reply_error(evaluation->client, "ERR the script is longer than %u MiB",
			    SCRIPT_MAX >> 20);
		return false;
	}
	sha1_hex(evaluation->sha, source);
	evaluation->source = source;
	evaluation->script = script_find((struct resp_str){ evaluation->sha, SHA_LEN });
	return evaluation->script || read_shebang(evaluation);
}

static bool take_sha(struct evaluation *evaluation, struct resp_str sha)
{
	evaluation->script = script_find(sha);
	if (!evaluation->script)
		reply_error(evaluation->client, NO_SCRIPT);
	return evaluation->script;
}

/* Push the script's function, compiling it if need be. Else reply with the error. */
static bool push_function(lua_State *lua, struct evaluation *evaluation)
{
	struct script *script = evaluation->script;
	struct resp_str source = evaluation->source;
	size_t skipped;

	if (script && script->generation == sandbox_generation) {
		lua_rawgeti(lua, LUA_REGISTRYINDEX, script->function_ref);
		return true;
	}
	if (script)
		source = (struct resp_str){ script->source, script->len };
	skipped = shebang_of(source).len;
	if (load_source(lua, (struct resp_str){ source.ptr + skipped, source.len - skipped },
			CHUNK_NAME)) {
		lua_pushfstring(lua, "Error compiling script (new function): %s",
				lua_tostring(lua, -1));
		reply_raised(lua, evaluation->client, "");
		return false;
	}

	sandbox_hold();
	if (!script) {
		script = script_add(lua, evaluation->sha, source, evaluation->loading);
		if (!script)
			sandbox_stop(-ENOMEM);
		script->flags = evaluation->flags;
		evaluation->script = script;
	}
	lua_pushvalue(lua, -1);
	script->function_ref = luaL_ref(lua, LUA_REGISTRYINDEX);
	script->generation = sandbox_generation;
	sandbox_release();
	return true;
}

/* Called as an error is raised, while the stack still shows where. Its upvalue is the evaluation. */
static int note_error_place(lua_State *lua)
{
	struct evaluation *evaluation = lua_touserdata(lua, lua_upvalueindex(1));
	lua_Debug frame;
	bool found = lua_getstack(lua, 1, &frame) && lua_getinfo(lua, "Sl", &frame);

	if (found && !strcmp(frame.what, "C"))
		found = lua_getstack(lua, 2, &frame) && lua_getinfo(lua, "Sl", &frame);
	if (found)
		snprintf(evaluation->error_place, sizeof(evaluation->error_place),
			 " script: %.*s, on %.*s:%d.", SHA_LEN, evaluation->script->sha, LUA_IDSIZE,
			 frame.source, frame.currentline);
	return 1;
}

static void push_array(lua_State *lua, const struct resp_str *strings, size_t count)
{
	lua_createtable(lua, (int)count, 0);
	for (size_t i = 0; i < count; i++) {
		lua_pushlstring(lua, strings[i].ptr, strings[i].len);
		lua_rawseti(lua, -2, (int)i + 1);
	}
}

static bool refuses_to_start(struct client *client)
{
	bool refuses;

	sandbox_hold();
	refuses = store_is_over_limit(client->active_ms);
	if (refuses)
		reply_error(client, OUT_OF_MEMORY);
	sandbox_release();
	return refuses;
}

static void call_script(lua_State *lua, struct evaluation *evaluation)
{
	const struct request *request = evaluation->request;
	struct client *client = evaluation->client;
	int error_handler = lua_gettop(lua) + 1;
	unsigned int flags;

	lua_pushlightuserdata(lua, evaluation);
	lua_pushcclosure(lua, note_error_place, 1);
	if (!push_function(lua, evaluation))
		return;

	flags = evaluation->script->flags;
	/* A first line without either flag asks not to be started in a cache that is over its limit. */
	if (flags == SCRIPT_HAS_SHEBANG && refuses_to_start(client))
		return;
	script_session = (struct script_session){
		.client = client,
		.db = client->db,
		.read_only = request->command->variant & READ_ONLY || flags & SCRIPT_NO_WRITES,
		.may_pass_limit = flags & SCRIPT_HAS_SHEBANG,
	};
	/* As in Redis, what a script wrote before it raised an error stands. */
	if (lua_pcall(lua, 0, 1, error_handler))
		reply_raised(lua, client, evaluation->error_place);
	else
		reply_result(lua, client, script_session.resp3);
}

static void evaluate(lua_State *lua, void *arg)
{
	struct evaluation *evaluation = arg;
	const struct request *request = evaluation->request;
	size_t key_count = evaluation->key_count;
	const int globals = 1;

	globals_push(lua);
	push_array(lua, request->argv + 3, key_count);
	lua_setfield(lua, globals, "KEYS");
	push_array(lua, request->argv + 3 + key_count, request->argc - 3 - key_count);
	lua_setfield(lua, globals, "ARGV");
	call_script(lua, evaluation);

	/* They may be large, and the script may have hung anything on them. */
	lua_pushboolean(lua, false);
	lua_setfield(lua, globals, "KEYS");
	lua_pushboolean(lua, false);
	lua_setfield(lua, globals, "ARGV");
}

static bool arg_key_count(struct client *client, const struct request *request, size_t *count)
{
	int64_t number;

	if (!arg_integer(client, request->argv[2], &number))
		return false;
	*count = number;
	if (number < 0)
		reply_error(client, "ERR Number of keys can't be negative");
	else if (*count > request->argc - 3)
		reply_error(client, "ERR Number of keys can't be greater than number of args");
	else
		return true;
	return false;
}

static void run_eval(struct client *client, const struct request *request)
{
	struct evaluation evaluation = { .client = client, .request = request };
	bool by_sha = request->command->variant & BY_SHA;
	int err;

	if (by_sha && request->argv[1].len != SHA_LEN) {
		reply_error(client, NO_SCRIPT);
		return;
	}
	if (!arg_key_count(client, request, &evaluation.key_count) ||
	    !(by_sha ? take_sha : take_source)(&evaluation, request->argv[1]))
		return;
	err = sandbox_run(globals_furnish, evaluate, &evaluation);
	if (err)
		overlay_abort(err);
}

static void compile(lua_State *lua, void *evaluation)
{
	push_function(lua, evaluation);
}

static void run_script_load(struct client *client, const struct request *request)
{
	struct evaluation evaluation = { .client = client, .loading = true };
	size_t before = client->out.len;
	int err = 0;

	if (!take_source(&evaluation, request->argv[2]))
		return;
	if (evaluation.script)
		script_mark_loaded(evaluation.script);
	else
		err = sandbox_run(globals_furnish, compile, &evaluation);
	if (err) {
		client->out.len = before;
		reply_failure(client, err);
	} else if (evaluation.script) {
		reply_bulk(client, (struct resp_str){ evaluation.sha, SHA_LEN });
	}
}

static void run_script_exists(struct client *client, const struct request *request)
{
	reply_array(client, (int64_t)request->argc - 2);
	for (size_t i = 2; i < request->argc; i++)
		reply_integer(client, script_find(request->argv[i]) != NULL);
}

static void run_script_show(struct client *client, const struct request *request)
{
	const struct script *script = script_find(request->argv[2]);

	if (script)
		reply_bulk(client, (struct resp_str){ script->source, script->len });
	else
		reply_error(client, NO_SCRIPT);
}

static void run_script_flush(struct client *client, const struct request *request)
{
	bool async;

	if (!arg_flush_mode(client, request, 2, &async))
		return;
	script_flush();
	reply_ok(client);
}

/* No command is read while a script runs, and its limits stop it. */
static void run_script_kill(struct client *client, const struct request *request UNUSED)
{
	reply_error(client, "NOTBUSY No scripts in execution right now.");
}

#define EVAL(name, variant_) \
	COMMAND(name, run_eval, -3, CMD_COMPOUND | CMD_NO_SCRIPT, .variant = (variant_))

const struct command eval_commands[] = {
	EVAL("eval", 0),
	EVAL("eval_ro", READ_ONLY),
	EVAL("evalsha", BY_SHA),
	EVAL("evalsha_ro", BY_SHA | READ_ONLY),
	COMMAND("script", NULL, -2, 0, SUBCOMMANDS(
		COMMAND("script|load", run_script_load, 3, CMD_NO_SCRIPT),
		COMMAND("script|exists", run_script_exists, -3, CMD_NO_SCRIPT),
		COMMAND("script|show", run_script_show, 3, CMD_NO_SCRIPT),
		/* A transaction that runs again would miss the scripts that it had flushed. */
		COMMAND("script|flush", run_script_flush, -2, CMD_NO_MULTI),
		COMMAND("script|kill", run_script_kill, 2, CMD_NO_SCRIPT),
		COMMAND("script|help", run_help, 2, 0))),
	{}
};
