// SPDX-License-Identifier: GPL-2.0
/* What the follower parses besides RESP: its URL, CLUSTER NODES and redirections. */
#include <stdio.h>
#include <stdlib.h>

#include "follow/cluster.h"

/* A URL that is taken means the same when it is written out again. */
static void try_url(const char *text)
{
	char address[ADDRESS_TEXT_MAX], again[2 * ADDRESS_TEXT_MAX];
	struct url url, other;

	if (parse_url(text, &url))
		return;
	snprintf(again, sizeof(again), "redis://%s/%u", format_address(address, &url.address), url.db);
	if (parse_url(again, &other) || strcmp(url.address.host, other.address.host) ||
	    url.address.port != other.address.port || url.db != other.db ||
	    strnlen(url.user, sizeof(url.user)) == sizeof(url.user))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	struct resp_str text = { (const char *)bytes, len };
	char *terminated = strndup(text.ptr, len);
	static uint16_t owners[CLUSTER_SLOTS];
	struct redirect redirect;
	struct node node;

	try_url(terminated);
	free(terminated);
	if (cluster_slot(text) >= CLUSTER_SLOTS ||
	    (cluster_redirect(text, &redirect) && (redirect.slot >= CLUSTER_SLOTS || !redirect.to.port)))
		abort();
	while (cluster_next_primary(&text, &node, owners, 1) > 0)
		if (!node.address.port)
			abort();
	return 0;
}
