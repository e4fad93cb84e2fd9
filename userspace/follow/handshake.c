// SPDX-License-Identifier: MIT
/* From one address to a tracking link with every primary. */
#include <stdlib.h>

#include "util/fail.h"
#include "session.h"

struct resp_str reply_text(const struct resp_value *reply)
{
	struct resp_str text = reply->str;

	if (reply->type != RESP_VERBATIM)
		return reply->type == RESP_BULK ? text : (struct resp_str){ "", 0 };
	resp_cut(&text, ':');
	return text;
}

static struct resp_str field(const struct resp_value *map, const char *name)
{
	const struct resp_value *key = resp_first(map);

	for (uint32_t i = 0; map->type == RESP_MAP && i < map->count; i += 2) {
		if (resp_is(reply_text(key), name))
			return reply_text(resp_next(key));
		key = resp_next(resp_next(key));
	}
	return (struct resp_str){ "", 0 };
}

/* A replica may lag by any amount, and cannot say by how much. */
int check_role(const struct primary *primary, const struct resp_value *hello)
{
	if (hello->type != RESP_MAP)
		return bad_reply(primary->link.name);
	if (resp_is(field(hello, "mode"), "sentinel"))
		return problem(PROBLEM_LASTING, "%s is a sentinel; follow the primary itself",
			       primary->link.name);
	if (!resp_is(field(hello, "role"), "master"))
		return problem(PROBLEM_PASSING, "%s is a replica, not a primary", primary->link.name);
	return 0;
}

static int connect_to(struct session *session, const struct node *node)
{
	struct primary *primary = &session->primaries[session->primary_count++];
	const struct url *url = &session->options->url;
	struct address address = node->address;
	int err;

	*primary = (struct primary){ .node = *node, .clock_offset = session->unix_offset };
	if (*node->hostname && session->endpoints == ENDPOINT_NAME)
		memcpy(address.host, node->hostname, sizeof(address.host));
	err = link_open(&primary->link, &address, session->tls, primary->node.hostname,
			url->address.host);
	if (*url->user || session->password)
		ask(session, primary, REQUEST_HELLO, "HELLO", "3", "AUTH",
		    *url->user ? url->user : "default", session->password ?: "");
	else
		ask(session, primary, REQUEST_HELLO, "HELLO", "3");
	return err;
}

void disconnect(struct session *session)
{
	while (session->primary_count)
		link_close(&session->primaries[--session->primary_count].link);
	free(session->primaries);
	session->primaries = NULL;
}

int connect_to_seed(struct session *session, const struct address *seed)
{
	session->primaries = malloc(sizeof(*session->primaries));
	if (!session->primaries)
		return no_memory();
	return connect_to(session, &(struct node){ .address = *seed });
}

int connect_to_cluster(struct session *session)
{
	const struct resp_str nodes = { session->discovered.data, session->discovered.len };
	const struct address seed = session->primaries->link.address;
	struct resp_str text = nodes;
	struct node node;
	size_t count = 0;
	int found;

	session->owners = calloc(CLUSTER_SLOTS, sizeof(*session->owners));
	if (!session->owners)
		return no_memory();
	while ((found = cluster_next_primary(&text, &node, session->owners, count)) > 0)
		if (++count > PRIMARIES_MAX)
			return problem(PROBLEM_LASTING, "the cluster has over %d primaries", PRIMARIES_MAX);
	if (found < 0 || !count)
		return problem(PROBLEM_PASSING, "%s does not know where its cluster's primaries are",
			       session->primaries->link.name);
	disconnect(session);
	session->primaries = calloc(count, sizeof(*session->primaries));
	if (!session->primaries)
		return no_memory();
	for (text = nodes; cluster_next_primary(&text, &node, NULL, 0) > 0;) {
		if (!*node.address.host || session->endpoints == ENDPOINT_SEED)
			memcpy(node.address.host, seed.host, sizeof(seed.host));
		if (connect_to(session, &node))
			return -1;
	}
	return 0;
}

static void start_tracking(struct session *session, struct primary *primary)
{
	const struct options *options = session->options;
	size_t prefixes = options->prefixes->len ? options->prefix_count : 0;
	static const char *const words[] = { "CLIENT", "TRACKING", "ON", "BCAST" };
	struct resp_buf *out = &primary->link.out;

	ask(session, primary, REQUEST_OPTIONAL, "CLIENT", "SETNAME", "kcache-follow");
	/* Since Redis 7.2: keep these reads out of the primary's choice of what to evict. */
	ask(session, primary, REQUEST_OPTIONAL, "CLIENT", "NO-TOUCH", "ON");
	if (session->db) {
		resp_put_header(out, RESP_ARRAY, 2);
		resp_put_text(out, "SELECT");
		resp_put_decimal(out, session->db);
		expect_reply(session, primary, REQUEST_SELECT, 0);
	}
	resp_put_header(out, RESP_ARRAY, ARRAY_SIZE(words) + 2 * prefixes);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		resp_put_text(out, words[i]);
	for (size_t i = 0; i < prefixes; i++) {
		resp_put_text(out, "PREFIX");
		resp_put_bulk(out, options->prefixes[i].ptr, options->prefixes[i].len);
	}
	expect_reply(session, primary, REQUEST_TRACKING, 0);
}

static int greeted(struct session *session, struct primary *primary, const struct resp_value *reply)
{
	struct resp_str version;
	int64_t major;

	if (reply->type == RESP_ERROR) {
		/* An unknown command is quoted back with its arguments, and so with the password. */
		if (error_is(reply->str, "NOPROTO") || memmem(reply->str.ptr, reply->str.len, "HELLO`", 6) ||
		    memmem(reply->str.ptr, reply->str.len, "HELLO'", 6))
			return problem(PROBLEM_LASTING, "%s has no RESP3, which CLIENT TRACKING needs: that takes Redis 6 or Valkey",
				       primary->link.name);
		return refusal(primary->link.name, "the login", reply->str);
	}
	if (!session->owners && resp_is(field(reply, "mode"), "cluster")) {
		ask(session, primary, REQUEST_ENDPOINTS, "CLUSTER", "SLOTS");
		ask(session, primary, REQUEST_DISCOVER, "CLUSTER", "NODES");
		return 0;
	}
	if (check_role(primary, reply))
		return -1;
	version = field(reply, "version");
	primary->tells_deadlines = resp_to_int(resp_cut(&version, '.'), &major) && major >= 7;
	start_tracking(session, primary);
	return 0;
}

/*
 * CLUSTER NODES lists every primary, but only CLUSTER SLOTS shows cluster-preferred-endpoint-type,
 * by its first [FIRST, LAST, [ENDPOINT, PORT, ...]]. If that is refused, announced names are used.
 */
static void learn_endpoints(struct session *session, const struct resp_value *reply)
{
	const struct resp_value *range = resp_first(reply), *node;
	char host[HOST_MAX];

	if (reply->type != RESP_ARRAY || !reply->count || range->count < 3)
		return;
	node = resp_next(resp_next(resp_first(range)));
	if (!node->count)
		return;
	if (resp_first(node)->type == RESP_NULL)
		session->endpoints = ENDPOINT_SEED;
	else if (parse_host(reply_text(resp_first(node)), host) && (!*host || is_numeric(host)))
		session->endpoints = ENDPOINT_IP;
}

static int selected(struct session *session, struct primary *primary, const struct resp_value *reply)
{
	bool is_probing = session->options->all_databases;

	if (reply->type == RESP_ERROR && is_probing && error_is(reply->str, "ERR"))
		return problem(PROBLEM_NO_DATABASE, "there are no more databases");
	if (reply->type == RESP_ERROR)
		return refusal(primary->link.name, "SELECT", reply->str);
	if (!is_probing || session->db < KCACHE_DATABASES)
		return 0;
	complain("%s has more than the %d databases that were copied; name another in the URL",
		 primary->link.name, KCACHE_DATABASES);
	return problem(PROBLEM_NO_DATABASE, "the cache has no more databases");
}

int handshake_reply(struct session *session, struct primary *primary, enum request_kind kind,
		    const struct resp_value *reply)
{
	struct resp_str text = reply_text(reply);
	bool failed = reply->type == RESP_ERROR;

	switch (kind) {
	case REQUEST_HELLO:
		return greeted(session, primary, reply);
	case REQUEST_ENDPOINTS:
		learn_endpoints(session, reply);
		return 0;
	case REQUEST_DISCOVER:
		if (failed)
			return refusal(primary->link.name, "CLUSTER NODES", reply->str);
		resp_put_raw(&session->discovered, text.ptr, text.len);
		return session->discovered.len ? 0 : bad_reply(primary->link.name);
	case REQUEST_SELECT:
		return selected(session, primary, reply);
	case REQUEST_TRACKING:
		session->tracking++;
		if (failed && !session->options->once)
			return refusal(primary->link.name,
				       "CLIENT TRACKING, without which it cannot be followed", reply->str);
		if (failed && session->tracking == 1 && session->db == session->options->url.db)
			complain("%s refuses CLIENT TRACKING, so writes during the copy may be missed",
				 primary->link.name);
		return 0;
	default:
		return 0;
	}
}
