// SPDX-License-Identifier: GPL-2.0
/*
 * Append, at the cost of the bytes added.
 *
 * Bytes that fit join the inline ones. Otherwise the inline bytes move to a page
 * of their own at the end of the blob, filled up with the first of the new ones,
 * and the others follow. All that can sleep is done beforehand and stays good
 * whatever happens to the key meanwhile, so no other writer can starve an append.
 */

#include "store.h"

/* Like KCACHE_LOAD_FIRST, but for a spare page. */
#define NEEDS_PAGE	(-ENODATA)

/**
 * struct append - The bytes to add
 * @rest: Those after @front, if they are too many for a buffer.
 * @front: The first of them; all, if they are few; NULL until they are loaded.
 * @front_len: How many.
 * @pages: Spare pages for the inline bytes and @front.
 * @nr_pages: How many.
 */
struct append {
	struct kcache_draft rest;
	const u8 *front;
	u32 front_len;
	struct kcache_blob *pages[2];
	unsigned int nr_pages;
};

static void fill_page(struct append *append, struct kcache_draft *draft, u32 front_len)
{
	struct kcache_blob *page = append->pages[--append->nr_pages];

	if (draft->head_len)
		memcpy(page->data, draft->head, draft->head_len);
	memcpy(page->data + draft->head_len, append->front, front_len);
	page->extent_len = draft->head_len + front_len;
	page->len = page->extent_len;
	draft->head_len = 0;
	draft->more = kcache_blob_join(draft->more, page);
}

static int spill(struct kcache_request *req, struct kcache_place *place, struct append *append,
		 struct kcache_draft *draft)
{
	bool few = req->op->value_len <= KCACHE_INLINE_MAX;
	u32 room = KCACHE_INLINE_MAX - draft->head_len;
	/* Only if another has appended since @front was cut to fit. */
	bool two_pages = !few && append->front_len > room;
	struct kcache_entry *slot;
	int err;

	if (append->nr_pages < 1 + two_pages)
		return NEEDS_PAGE;
	draft->tail = few ? append->front + room : append->rest.tail;
	draft->tail_len = few ? append->front_len - room : append->rest.tail_len;
	err = kcache_store_admit(req, place);
	if (err)
		return err;
	slot = kcache_store_slot(
		req, place, kcache_class_of(kcache_shape(req->key.len, draft->tail_len, true)));
	if (!slot)
		return -EAGAIN;

	if (two_pages)
		fill_page(append, draft, 0);
	fill_page(append, draft, few ? room : append->front_len);
	if (append->rest.more)
		kcache_blob_join(draft->more, append->rest.more);
	append->rest.more = NULL;
	kcache_store_commit(place, &req->key, draft, slot);
	return 0;
}

static int apply_append(struct kcache_request *req, struct kcache_place *place,
			struct kcache_draft *rest)
{
	struct append *append = container_of(rest, struct append, rest);
	struct kcache_entry *entry = place->entry;
	u32 len = req->op->value_len;
	struct kcache_draft draft = {};

	if (!entry && req->op->flags & KCACHE_F_XX)
		return -ENOENT;
	if (entry)
		draft = kcache_draft_of(entry);
	else
		draft.deadline = kcache_deadline(req, true);
	if (entry && kcache_entry_value_len(entry) > KCACHE_VALUE_MAX - len)
		return -EMSGSIZE;

	if (draft.head_len + len <= KCACHE_INLINE_MAX || draft.deadline == KCACHE_PAST) {
		draft.tail = append->front;
		draft.tail_len = len;
		return kcache_store(req, place, &draft);
	}
	kcache_room_keep(&req->room, entry);
	if (append->front)
		return spill(req, place, append, &draft);
	append->front_len = KCACHE_INLINE_MAX - draft.head_len;
	return KCACHE_LOAD_FIRST;
}

static int load_front(struct kcache_request *req, struct append *append)
{
	append->front = kcache_buffer_fill(&req->out_buffer, req->op->value, append->front_len);
	return PTR_ERR_OR_ZERO(append->front);
}

static int add_page(struct kcache_request *req, struct append *append)
{
	int err = kcache_room_charge(&req->room, PAGE_SIZE);

	if (err)
		return err;
	append->pages[append->nr_pages] = kcache_blob_alloc(req->cache, 0, 0);
	if (!append->pages[append->nr_pages])
		return -ENOMEM;
	append->nr_pages++;
	return 0;
}

int kcache_append(struct kcache_request *req)
{
	struct append append = { .front_len = req->op->value_len };
	int err = append.front_len <= KCACHE_INLINE_MAX ? load_front(req, &append) : 0;

	kcache_write_begin(req);
	while (!err) {
		err = kcache_write(req, req->op->flags, apply_append, &append.rest);
		if (err == KCACHE_LOAD_FIRST)
			err = load_front(req, &append) ?:
			      kcache_value_load(req, append.front_len, &append.rest);
		else if (err == NEEDS_PAGE)
			err = add_page(req, &append);
		else
			break;
	}
	kcache_value_unload(req, &append.rest);
	while (append.nr_pages)
		kcache_blob_put(req->cache, append.pages[--append.nr_pages]);
	return err;
}
