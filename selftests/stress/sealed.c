// SPDX-License-Identifier: GPL-2.0
#include "sealed.h"

#include <string.h>

static uint64_t word_at(uint64_t id, size_t offset)
{
	return (id + offset) * (2 * id + 1) * 0x9e3779b97f4a7c15;
}

void seal(void *value, size_t len, uint32_t owner, uint64_t id)
{
	struct seal head = { .len = len, .owner = owner, .id = id };
	size_t at = sizeof(head);
	uint64_t word;

	memcpy(value, &head, sizeof(head));
	for (; at + sizeof(word) <= len; at += sizeof(word)) {
		word = word_at(id, at);
		memcpy((char *)value + at, &word, sizeof(word));
	}
	word = word_at(id, at);
	memcpy((char *)value + at, &word, len - at);
}

static bool body_matches(const char *value, const struct seal *head)
{
	size_t at = sizeof(*head);
	uint64_t word;

	for (; at + sizeof(word) <= head->len; at += sizeof(word)) {
		word = word_at(head->id, at);
		if (memcmp(value + at, &word, sizeof(word)))
			return false;
	}
	word = word_at(head->id, at);
	return !memcmp(value + at, &word, head->len - at);
}

bool is_sealed(const void *value, size_t len, uint32_t owner)
{
	const char *at = value;
	struct seal head;

	do {
		if (len < sizeof(head))
			return false;
		memcpy(&head, at, sizeof(head));
		if (head.len < sizeof(head) || head.len > len || head.owner != owner ||
		    !body_matches(at, &head))
			return false;
		at += head.len;
		len -= head.len;
	} while (len);
	return true;
}
