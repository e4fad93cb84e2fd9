// SPDX-License-Identifier: MIT
#include <errno.h>

#include "cluster.h"

static bool has_flag(struct resp_str flags, const char *flag)
{
	while (flags.len)
		if (resp_is(resp_cut(&flags, ','), flag))
			return true;
	return false;
}

/* "7", "0-5460", or "[7->-ID]" for a slot that is being moved. */
static bool claim_slots(struct resp_str ranges, uint16_t *owners, uint16_t number)
{
	while (ranges.len) {
		struct resp_str range = resp_cut(&ranges, ' ');
		unsigned int first, last;

		if (range.len && *range.ptr == '[')
			continue;
		if (!parse_slot(resp_cut(&range, '-'), &first))
			return false;
		last = first;
		if (range.len && !parse_slot(range, &last))
			return false;
		for (; first <= last; first++)
			owners[first] = number;
	}
	return true;
}

/* "IP:PORT@BUS_PORT,HOSTNAME,MORE" */
static bool parse_node(struct resp_str id, struct resp_str place, struct node *node)
{
	struct resp_str ports = resp_cut(&place, ',');

	if (id.len != sizeof(node->id) - 1)
		return false;
	memcpy(node->id, id.ptr, id.len);
	node->id[id.len] = '\0';
	return parse_endpoint(resp_cut(&ports, '@'), &node->address) &&
	       parse_host(resp_cut(&place, ','), node->hostname);
}

/* A line is: ID PLACE FLAGS PRIMARY PING_SENT PONG_RECEIVED EPOCH LINK SLOTS... */
int cluster_next_primary(struct resp_str *text, struct node *node, uint16_t *owners,
			 uint16_t number)
{
	while (text->len) {
		struct resp_str line = resp_cut(text, '\n'), id, place, flags;

		id = resp_cut(&line, ' ');
		place = resp_cut(&line, ' ');
		flags = resp_cut(&line, ' ');
		for (int skipped = 0; skipped < 5; skipped++)
			resp_cut(&line, ' ');
		if (!has_flag(flags, "master") ||
		    (!line.len && (has_flag(flags, "fail") || has_flag(flags, "noaddr"))))
			continue;
		if (!parse_node(id, place, node) || (owners && !claim_slots(line, owners, number)))
			return -EPROTO;
		return 1;
	}
	return 0;
}

bool cluster_redirect(struct resp_str error, struct redirect *redirect)
{
	struct resp_str kind = resp_cut(&error, ' ');

	redirect->asking = resp_is(kind, "ASK");
	return (redirect->asking || resp_is(kind, "MOVED")) &&
	       parse_slot(resp_cut(&error, ' '), &redirect->slot) && parse_endpoint(error, &redirect->to);
}
