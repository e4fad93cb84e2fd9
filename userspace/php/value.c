// SPDX-License-Identifier: MIT
/*
 * PHP's values as bytes. An integer is its decimal digits and a string is itself,
 * so that other clients can read and increment them. All else starts with TAG,
 * which no UTF-8 text has, and a byte for its form:
 *
 *	TAG 's' STRING			a string that would pass for something else
 *	TAG 'v' CHECKSUM PACKED		plain data: see packed.c
 *	TAG 'o' CHECKSUM SERIALIZED	what serialize() gives
 *
 * The checksum keeps damaged bytes from unserialize(), which would run the code
 * of whichever class they name. It does not stop a forger.
 */
#include "value.h"

#include <ext/standard/php_var.h>

#include "packed.h"

#define TAG		"\xc1"
#define FORM_STRING	"s"
#define FORM_PACKED	"v"
#define FORM_SERIALIZED	"o"
#define TAG_LEN		2
#define HEADER_LEN	(TAG_LEN + sizeof(struct checksum))

/* Fletcher's two sums over 32-bit words, the last filled up with zeroes. */
struct checksum {
	uint32_t words;
	uint32_t sums;
};

#define LANES 4
typedef uint32_t lanes __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* Below this length, joining the lanes costs more than they save. */
#define BY_LANES_MIN 128

/* Add @count rows of words to @sum, a row at a time. The result is that of word by word. */
static void add_by_lanes(struct checksum *sum, const char *bytes, size_t count)
{
	lanes words = { 0 }, sums = { 0 }, row;

#pragma GCC unroll 8
	for (size_t at = 0; at < count; at++) {
		memcpy(&row, bytes + at * sizeof(row), sizeof(row));
		words += row;
		sums += words;
	}
	sum->sums += (uint32_t)count * LANES * sum->words;
	for (uint32_t lane = 0; lane < LANES; lane++) {
		sum->words += words[lane];
		sum->sums += LANES * sums[lane] - lane * words[lane];
	}
}

static struct checksum checksum(const char *bytes, size_t len)
{
	struct checksum sum = { .words = (uint32_t)len };
	size_t whole = len & ~(sizeof(uint32_t) - 1), at = 0;
	uint32_t word;

	if (len >= BY_LANES_MIN) {
		add_by_lanes(&sum, bytes, len / sizeof(lanes));
		at = len - len % sizeof(lanes);
	}
#pragma GCC unroll 4
	for (; at < whole; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		sum.words += word;
		sum.sums += sum.words;
	}
	word = 0;
	memcpy(&word, bytes + whole, len - whole);
	sum.words += word;
	sum.sums += sum.words;
	return sum;
}

static zend_always_inline bool parse_decimal(const char *bytes, size_t len, int64_t *integer)
{
	bool negative;
	uint64_t size = 0;

	if (!len || len > sizeof("-9223372036854775808") - 1)
		return false;
	negative = bytes[0] == '-';
	if (len == negative || len - negative > 19 || (bytes[negative] == '0' && len > 1))
		return false;
	for (size_t at = negative; at < len; at++) {
		if (bytes[at] < '0' || bytes[at] > '9')
			return false;
		size = size * 10 + (bytes[at] - '0');
	}
	*integer = (int64_t)(negative ? -size : size);
	return size <= (uint64_t)INT64_MAX + negative;
}

bool value_to_integer(const char *bytes, size_t len, zend_long *integer)
{
	int64_t parsed;

	if (!parse_decimal(bytes, len, &parsed))
		return false;
	*integer = (zend_long)parsed;
	return *integer == parsed;
}

bool value_is_tagged(const char *bytes, size_t len)
{
	return len && bytes[0] == TAG[0];
}

/* Whether the bytes are a string as it is. */
static bool value_is_plain(const char *bytes, size_t len)
{
	int64_t integer;

	return !value_is_tagged(bytes, len) && !parse_decimal(bytes, len, &integer);
}

/* The lock gives the value a numbering of its own when __sleep() or the like stores it. */
static void serialize(smart_str *out, zval *value)
{
	php_serialize_data_t state;

	BG(serialize_lock)++;
	PHP_VAR_SERIALIZE_INIT(state);
	php_var_serialize(out, value, &state);
	PHP_VAR_SERIALIZE_DESTROY(state);
	BG(serialize_lock)--;
}

static zend_never_inline zend_string *encode_with_header(zval *value)
{
	static const char header[HEADER_LEN] = TAG FORM_PACKED;
	struct checksum sum;
	smart_str out = { 0 };

	smart_str_appendl(&out, header, HEADER_LEN);
	if (!packed_encode(&out, value)) {
		ZSTR_VAL(out.s)[1] = FORM_SERIALIZED[0];
		ZSTR_LEN(out.s) = HEADER_LEN;
		serialize(&out, value);
		if (EG(exception)) {
			smart_str_free(&out);
			return NULL;
		}
	}
	sum = checksum(ZSTR_VAL(out.s) + HEADER_LEN, ZSTR_LEN(out.s) - HEADER_LEN);
	memcpy(ZSTR_VAL(out.s) + TAG_LEN, &sum, sizeof(sum));
	return out.s;
}

zend_string *value_encode(zval *value)
{
	ZVAL_DEREF(value);
	switch (Z_TYPE_P(value)) {
	case IS_STRING:
		if (value_is_plain(Z_STRVAL_P(value), Z_STRLEN_P(value)))
			return zend_string_copy(Z_STR_P(value));
		return zend_string_concat2(TAG FORM_STRING, TAG_LEN, Z_STRVAL_P(value), Z_STRLEN_P(value));
	case IS_LONG:
		return zend_long_to_str(Z_LVAL_P(value));
	case IS_RESOURCE:
		php_error_docref(NULL, E_WARNING, "Cannot store resources in apcu cache");
		return NULL;
	default:
		return encode_with_header(value);
	}
}

static bool unserialize(const char *bytes, size_t len, zval *value)
{
	const unsigned char *next = (const unsigned char *)bytes, *end = next + len;
	php_unserialize_data_t state;
	bool whole;

	ZVAL_NULL(value);
	BG(serialize_lock)++;
	PHP_VAR_UNSERIALIZE_INIT(state);
	whole = php_var_unserialize(value, &next, end, &state) && next == end;
	/* This calls __wakeup() and __unserialize(). */
	PHP_VAR_UNSERIALIZE_DESTROY(state);
	BG(serialize_lock)--;

	if (!whole || EG(exception)) {
		zval_ptr_dtor(value);
		ZVAL_NULL(value);
		return false;
	}
	if (Z_ISREF_P(value))
		zend_unwrap_reference(value);
	return true;
}

static zend_never_inline bool decode_tagged(const char *bytes, size_t len, zval *value)
{
	struct checksum sum;

	if (len >= TAG_LEN && bytes[1] == FORM_STRING[0]) {
		ZVAL_STRINGL_FAST(value, bytes + TAG_LEN, len - TAG_LEN);
		return true;
	}
	if (len <= HEADER_LEN)
		return false;
	sum = checksum(bytes + HEADER_LEN, len - HEADER_LEN);
	if (memcmp(&sum, bytes + TAG_LEN, sizeof(sum)))
		return false;
	if (bytes[1] == FORM_PACKED[0])
		return packed_decode(bytes + HEADER_LEN, len - HEADER_LEN, value);
	return bytes[1] == FORM_SERIALIZED[0] && unserialize(bytes + HEADER_LEN, len - HEADER_LEN, value);
}

bool value_decode(const char *bytes, size_t len, zval *value)
{
	zend_long integer;

	if (value_is_tagged(bytes, len))
		return decode_tagged(bytes, len, value);
	if (value_to_integer(bytes, len, &integer))
		ZVAL_LONG(value, integer);
	else
		ZVAL_STRINGL_FAST(value, bytes, len);
	return true;
}

bool value_take(zend_string *bytes, zval *value)
{
	bool decoded;

	if (value_is_plain(ZSTR_VAL(bytes), ZSTR_LEN(bytes))) {
		ZVAL_NEW_STR(value, bytes);
		return true;
	}
	decoded = value_decode(ZSTR_VAL(bytes), ZSTR_LEN(bytes), value);
	zend_string_efree(bytes);
	return decoded;
}

bool value_decode_and_free(void *bytes, size_t len, zval *value)
{
	volatile bool decoded = false;

	zend_try {
		decoded = value_decode(bytes, len, value);
	} zend_catch {
		free(bytes);
		zend_bailout();
	} zend_end_try();
	free(bytes);
	return decoded;
}
