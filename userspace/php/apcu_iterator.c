// SPDX-License-Identifier: MIT
/* APCUIterator. */
#include "apcu_iterator.h"

#include <ext/pcre/php_pcre.h>
#include <zend_interfaces.h>

#include "apcu_info.h"
#include "apcu_keys.h"

#define DEFAULT_CHUNK_SIZE	100

enum {
	APC_LIST_ACTIVE		= 1,
	APC_LIST_DELETED	= 2,
};

enum {
	APC_ITER_NONE		= 0,
	APC_ITER_TYPE		= 1 << 0,
	APC_ITER_KEY		= 1 << 1,
	APC_ITER_VALUE		= 1 << 2,
	APC_ITER_NUM_HITS	= 1 << 3,
	APC_ITER_MTIME		= 1 << 4,
	APC_ITER_CTIME		= 1 << 5,
	APC_ITER_DTIME		= 1 << 6,
	APC_ITER_ATIME		= 1 << 7,
	APC_ITER_REFCOUNT	= 1 << 8,
	APC_ITER_MEM_SIZE	= 1 << 9,
	APC_ITER_TTL		= 1 << 10,
};

#define APC_ITER_ALL ((zend_long)0xffffffff)

/* One pass over the names that an iterator selects, a chunk at a time. */
struct pass {
	zend_array *chunk;
	uint64_t cursor;
	bool on_last_chunk;
};

struct iterator {
	const struct keyspace *keys;	/* NULL until the constructor has run */
	zval search;			/* a pattern, an array with the names as its keys, or null */
	zend_long format;
	zend_long chunk_size;

	struct pass pass;
	uint32_t position;		/* of the next name in the chunk */
	HashTable visited;		/* a scan may give a key twice; outside memory_limit */
	zend_string *name;		/* of the current key, or NULL if that is yet to be found */
	zval item;

	zend_long total_count;		/* negative until it is asked for */
	zend_long total_size;
	zend_object object;
};

zend_class_entry *apcu_iterator_class;
static zend_object_handlers iterator_handlers;

static struct iterator *iterator_of(zend_object *object)
{
	return (struct iterator *)((char *)object - offsetof(struct iterator, object));
}

static struct iterator *constructed(zend_object *object)
{
	struct iterator *iterator = iterator_of(object);

	if (iterator->keys)
		return iterator;
	zend_throw_error(NULL, "Trying to use uninitialized APCUIterator");
	return NULL;
}

/* Append the names of the scan's next page that match the iterator's pattern. */
static void append_matching(const struct iterator *iterator, struct pass *pass)
{
	pcre2_code *regex = pcre_get_compiled_regex(Z_STR(iterator->search), NULL);
	zend_array *page = zend_new_array(0);
	pcre2_match_data *match;
	zval *name;

	keyspace_scan(iterator->keys, &pass->cursor, page);
	match = pcre2_match_data_create(1, php_pcre_gctx());
	ZEND_HASH_FOREACH_VAL(page, name) {
		if (pcre2_match(regex, (PCRE2_SPTR)Z_STRVAL_P(name), Z_STRLEN_P(name), 0, 0, match,
				php_pcre_mctx()) >= 0)
			zval_add_ref(zend_hash_next_index_insert_new(pass->chunk, name));
	} ZEND_HASH_FOREACH_END();
	pcre2_match_data_free(match);
	zend_array_destroy(page);
}

static void append_listed(zend_array *names, zend_array *listed)
{
	zend_string *name;
	zval copy;

	ZEND_HASH_FOREACH_STR_KEY(listed, name) {
		ZVAL_STR_COPY(&copy, name);
		zend_hash_next_index_insert_new(names, &copy);
	} ZEND_HASH_FOREACH_END();
}

/* Shorter names first, so that numbered ones come in their order. */
static int compare_names(Bucket *one, Bucket *other)
{
	const zend_string *a = Z_STR(one->val), *b = Z_STR(other->val);

	if (ZSTR_LEN(a) != ZSTR_LEN(b))
		return ZSTR_LEN(a) < ZSTR_LEN(b) ? -1 : 1;
	return memcmp(ZSTR_VAL(a), ZSTR_VAL(b), ZSTR_LEN(a));
}

/* False at the end of the pass. */
static bool next_chunk(const struct iterator *iterator, struct pass *pass)
{
	if (pass->on_last_chunk)
		return false;
	zend_hash_clean(pass->chunk);
	do {
		if (Z_TYPE(iterator->search) == IS_ARRAY)
			append_listed(pass->chunk, Z_ARR(iterator->search));
		else if (Z_TYPE(iterator->search) == IS_STRING)
			append_matching(iterator, pass);
		else
			keyspace_scan(iterator->keys, &pass->cursor, pass->chunk);
	} while (pass->cursor && zend_hash_num_elements(pass->chunk) < (zend_ulong)iterator->chunk_size);
	pass->on_last_chunk = !pass->cursor;
	return true;
}

static void add_if_selected(struct iterator *iterator, zval *item, zend_long field, const char *label,
			    zend_long number)
{
	if (iterator->format & field)
		add_assoc_long(item, label, number);
}

/* False if the key has gone, or holds no value. */
static bool describe_key(struct iterator *iterator, zend_string *name, zval *item)
{
	struct key_facts facts;
	zval value;

	ZVAL_UNDEF(&value);
	if (!apcu_key_facts(iterator->keys, name, &facts))
		return false;
	if (iterator->format & APC_ITER_VALUE && keyspace_peek(iterator->keys, name, &value))
		return false;

	array_init(item);
	if (iterator->format & APC_ITER_TYPE)
		add_assoc_string(item, "type", "user");
	if (iterator->format & APC_ITER_KEY)
		add_assoc_str(item, "key", zend_string_copy(name));
	if (!Z_ISUNDEF(value))
		add_assoc_zval(item, "value", &value);
	add_if_selected(iterator, item, APC_ITER_NUM_HITS, "num_hits", 0);
	add_if_selected(iterator, item, APC_ITER_MTIME, "mtime", facts.now);
	add_if_selected(iterator, item, APC_ITER_CTIME, "creation_time", facts.now);
	add_if_selected(iterator, item, APC_ITER_DTIME, "deletion_time", 0);
	add_if_selected(iterator, item, APC_ITER_ATIME, "access_time", facts.now);
	add_if_selected(iterator, item, APC_ITER_REFCOUNT, "ref_count", 0);
	add_if_selected(iterator, item, APC_ITER_MEM_SIZE, "mem_size", facts.size);
	add_if_selected(iterator, item, APC_ITER_TTL, "ttl", facts.ttl);
	return true;
}

/* The item's destructors may use the iterator, so it is in order before they run. */
static void drop_current(struct iterator *iterator)
{
	zval item = iterator->item;

	if (!iterator->name)
		return;
	zend_string_release(iterator->name);
	iterator->name = NULL;
	ZVAL_UNDEF(&iterator->item);
	zval_ptr_dtor(&item);
}

static zend_string *next_name(struct iterator *iterator)
{
	for (;;) {
		zval *name = zend_hash_index_find(iterator->pass.chunk, iterator->position);

		if (name) {
			iterator->position++;
			if (zend_hash_str_add_empty_element(&iterator->visited, Z_STRVAL_P(name), Z_STRLEN_P(name)))
				return zend_string_copy(Z_STR_P(name));
		} else if (next_chunk(iterator, &iterator->pass)) {
			/* The cache's own order is random. Scripts and their tests are used to one order. */
			zend_hash_sort(iterator->pass.chunk, compare_names, true);
			iterator->position = 0;
		} else {
			return NULL;
		}
	}
}

/* False at the end, or after an exception. */
static bool find_current(struct iterator *iterator)
{
	while (!iterator->name && !EG(exception)) {
		zend_string *name = next_name(iterator);
		zval item;

		if (!name)
			return false;
		if (!describe_key(iterator, name, &item)) {
			zend_string_release(name);
			continue;
		}
		drop_current(iterator);
		iterator->name = name;
		ZVAL_COPY_VALUE(&iterator->item, &item);
	}
	return iterator->name;
}

static void restart(struct iterator *iterator)
{
	zend_hash_clean(iterator->pass.chunk);
	zend_hash_clean(&iterator->visited);
	iterator->pass = (struct pass){ .chunk = iterator->pass.chunk };
	iterator->position = 0;
	drop_current(iterator);
}

typedef void name_fn(struct iterator *iterator, const zend_string *name);

/* A whole pass, which leaves the iterator's own where it is. */
static void for_each_name(struct iterator *iterator, name_fn *visit)
{
	struct pass pass = { .chunk = zend_new_array(0) };
	zval *name;

	while (next_chunk(iterator, &pass)) {
		ZEND_HASH_FOREACH_VAL(pass.chunk, name) {
			visit(iterator, Z_STR_P(name));
		} ZEND_HASH_FOREACH_END();
	}
	zend_array_destroy(pass.chunk);
}

static void delete_name(struct iterator *iterator, const zend_string *name)
{
	keyspace_delete(iterator->keys, name);
}

bool apcu_iterator_delete(zend_object *object)
{
	struct iterator *iterator = constructed(object);

	if (iterator)
		for_each_name(iterator, delete_name);
	return iterator;
}

static void count_name(struct iterator *iterator, const zend_string *name)
{
	struct key_facts facts;

	if (!apcu_key_facts(iterator->keys, name, &facts))
		return;
	iterator->total_count++;
	iterator->total_size += facts.size;
}

static const struct iterator *with_totals(struct iterator *iterator)
{
	if (iterator->total_count < 0) {
		iterator->total_count = 0;
		iterator->total_size = 0;
		for_each_name(iterator, count_name);
	}
	return iterator;
}

static void set_search(zval *search, zval *given)
{
	zval *name;

	ZVAL_NULL(search);
	if (given && Z_TYPE_P(given) == IS_STRING && Z_STRLEN_P(given))
		ZVAL_COPY(search, given);
	if (!given || Z_TYPE_P(given) != IS_ARRAY)
		return;
	array_init(search);
	ZEND_HASH_FOREACH_VAL(Z_ARR_P(given), name) {
		ZVAL_DEREF(name);
		if (Z_TYPE_P(name) == IS_STRING || Z_TYPE_P(name) == IS_LONG) {
			zend_string *text = zval_get_string(name);

			zend_hash_add_empty_element(Z_ARR_P(search), text);
			zend_string_release(text);
		}
	} ZEND_HASH_FOREACH_END();
}

static bool arguments_are_valid(zval *search, zend_long format, zend_long chunk_size, zend_long list)
{
	if (search && Z_TYPE_P(search) == IS_STRING && Z_STRLEN_P(search) &&
	    !pcre_get_compiled_regex(Z_STR_P(search), NULL))
		zend_argument_value_error(1, "must be a valid regular expression");
	else if (format > 0 && (zend_ulong)format > (zend_ulong)APC_ITER_ALL)
		zend_argument_value_error(2, "must be made of APC_ITER_* constants");
	else if (chunk_size < 0)
		zend_argument_value_error(3, "must be greater than or equal to 0");
	else if (list != APC_LIST_ACTIVE && list != APC_LIST_DELETED)
		zend_argument_value_error(4, "must be APC_LIST_ACTIVE or APC_LIST_DELETED");
	return !EG(exception);
}

static PHP_METHOD(APCUIterator, __construct)
{
	zend_long format = APC_ITER_ALL, chunk_size = 0, list = APC_LIST_ACTIVE;
	struct iterator *iterator = iterator_of(Z_OBJ_P(ZEND_THIS));
	zval *search = NULL;

	if (zend_parse_parameters(ZEND_NUM_ARGS(), "|z!lll", &search, &format, &chunk_size, &list) == FAILURE ||
	    !arguments_are_valid(search, format, chunk_size, list))
		RETURN_THROWS();
	if (!apcu_is_wanted()) {
		zend_throw_error(NULL, "APC must be enabled to use APCUIterator");
		RETURN_THROWS();
	}

	zval_ptr_dtor(&iterator->search);
	/* No deleted key lingers, and a cache that cannot be reached has none to show. */
	if (apcu_keys() && list == APC_LIST_ACTIVE)
		set_search(&iterator->search, search);
	else
		ZVAL_EMPTY_ARRAY(&iterator->search);
	iterator->keys = &KCACHE_G(apcu);
	iterator->format = format;
	iterator->chunk_size = chunk_size ? chunk_size : DEFAULT_CHUNK_SIZE;
	iterator->total_count = -1;
	restart(iterator);
}

/* The iterator of a method without parameters, or NULL after an exception. */
static struct iterator *this_iterator(zend_execute_data *execute_data)
{
	if (zend_parse_parameters_none() == FAILURE)
		return NULL;
	return constructed(Z_OBJ_P(ZEND_THIS));
}

/* The same, for a method that needs a current key. */
static struct iterator *this_valid_iterator(zend_execute_data *execute_data)
{
	struct iterator *iterator = this_iterator(execute_data);

	if (iterator && find_current(iterator))
		return iterator;
	if (!EG(exception))
		zend_throw_error(NULL, "Cannot call %s() on invalid iterator", get_active_function_name());
	return NULL;
}

static PHP_METHOD(APCUIterator, rewind)
{
	struct iterator *iterator = this_iterator(execute_data);

	if (!iterator)
		RETURN_THROWS();
	restart(iterator);
	find_current(iterator);
}

static PHP_METHOD(APCUIterator, next)
{
	struct iterator *iterator = this_iterator(execute_data);

	if (!iterator)
		RETURN_THROWS();
	if (find_current(iterator))
		drop_current(iterator);
}

static PHP_METHOD(APCUIterator, valid)
{
	struct iterator *iterator = this_iterator(execute_data);

	RETURN_BOOL(iterator && find_current(iterator));
}

static PHP_METHOD(APCUIterator, key)
{
	struct iterator *iterator = this_valid_iterator(execute_data);

	if (iterator)
		RETURN_STR_COPY(iterator->name);
}

static PHP_METHOD(APCUIterator, current)
{
	struct iterator *iterator = this_valid_iterator(execute_data);

	if (iterator)
		RETURN_COPY(&iterator->item);
}

/* The cache does not count a key's hits. */
static PHP_METHOD(APCUIterator, getTotalHits)
{
	if (this_iterator(execute_data))
		RETURN_LONG(0);
}

static PHP_METHOD(APCUIterator, getTotalSize)
{
	struct iterator *iterator = this_iterator(execute_data);

	if (iterator)
		RETURN_LONG(with_totals(iterator)->total_size);
}

static PHP_METHOD(APCUIterator, getTotalCount)
{
	struct iterator *iterator = this_iterator(execute_data);

	if (iterator)
		RETURN_LONG(with_totals(iterator)->total_count);
}

static zend_object *iterator_create(zend_class_entry *class)
{
	struct iterator *iterator = zend_object_alloc(sizeof(*iterator), class);

	iterator->pass.chunk = zend_new_array(0);
	zend_hash_init(&iterator->visited, 0, NULL, NULL, true);
	zend_object_std_init(&iterator->object, class);
	object_properties_init(&iterator->object, class);
	iterator->object.handlers = &iterator_handlers;
	return &iterator->object;
}

static void iterator_free(zend_object *object)
{
	struct iterator *iterator = iterator_of(object);

	drop_current(iterator);
	zval_ptr_dtor(&iterator->search);
	zend_array_destroy(iterator->pass.chunk);
	zend_hash_destroy(&iterator->visited);
	zend_object_std_dtor(object);
}

ZEND_BEGIN_ARG_INFO_EX(construct_signature, 0, 0, 0)
	ZEND_ARG_INFO_WITH_DEFAULT_VALUE(0, search, "null")
	ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, format, IS_LONG, 0, "APC_ITER_ALL")
	ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, chunk_size, IS_LONG, 0, "0")
	ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, list, IS_LONG, 0, "APC_LIST_ACTIVE")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(returns_void, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(returns_bool, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(returns_key, 0, 0, MAY_BE_STRING | MAY_BE_LONG)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(returns_mixed, 0, 0, IS_MIXED, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(returns_int, 0, 0, IS_LONG, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry iterator_methods[] = {
	PHP_ME(APCUIterator, __construct, construct_signature, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, rewind, returns_void, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, next, returns_void, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, valid, returns_bool, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, key, returns_key, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, current, returns_mixed, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, getTotalHits, returns_int, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, getTotalSize, returns_int, ZEND_ACC_PUBLIC)
	PHP_ME(APCUIterator, getTotalCount, returns_int, ZEND_ACC_PUBLIC)
	PHP_FE_END
};

#define CONSTANT(name) { #name, name }

static const struct {
	const char *name;
	zend_long value;
} constants[] = {
	CONSTANT(APC_LIST_ACTIVE), CONSTANT(APC_LIST_DELETED),
	CONSTANT(APC_ITER_TYPE), CONSTANT(APC_ITER_KEY), CONSTANT(APC_ITER_VALUE),
	CONSTANT(APC_ITER_NUM_HITS), CONSTANT(APC_ITER_MTIME), CONSTANT(APC_ITER_CTIME),
	CONSTANT(APC_ITER_DTIME), CONSTANT(APC_ITER_ATIME), CONSTANT(APC_ITER_REFCOUNT),
	CONSTANT(APC_ITER_MEM_SIZE), CONSTANT(APC_ITER_TTL), CONSTANT(APC_ITER_NONE),
	CONSTANT(APC_ITER_ALL),
};

void apcu_iterator_register(int module_number)
{
	zend_class_entry class;

	INIT_CLASS_ENTRY(class, "APCUIterator", iterator_methods);
	apcu_iterator_class = zend_register_internal_class(&class);
	apcu_iterator_class->create_object = iterator_create;
	zend_class_implements(apcu_iterator_class, 1, zend_ce_iterator);

	iterator_handlers = std_object_handlers;
	iterator_handlers.offset = offsetof(struct iterator, object);
	iterator_handlers.free_obj = iterator_free;
	iterator_handlers.clone_obj = NULL;

	for (size_t at = 0; at < sizeof(constants) / sizeof(*constants); at++)
		zend_register_long_constant(constants[at].name, strlen(constants[at].name), constants[at].value,
					    CONST_CS | CONST_PERSISTENT, module_number);
}
