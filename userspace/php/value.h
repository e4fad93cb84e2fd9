/* SPDX-License-Identifier: MIT */
#ifndef PHP_KCACHE_VALUE_H
#define PHP_KCACHE_VALUE_H

#include <php.h>

/* The bytes to store for @value; or NULL, after an exception or a warning. */
zend_string *value_encode(zval *value);
/*
 * False if the bytes are damaged, or if an object's class threw while it woke up.
 * A zero byte must follow them, on which PHP's parser relies.
 */
bool value_decode(const char *bytes, size_t len, zval *value);
/* The same for @bytes that have no other reference. They are freed, or become the value. */
bool value_take(zend_string *bytes, zval *value);
/* The same for @bytes from malloc(). They are freed even if PHP runs out of memory. */
bool value_decode_and_free(void *bytes, size_t len, zval *value);
/* Whether bytes that start so are an encoding, and neither a string as it is nor an integer. */
bool value_is_tagged(const char *bytes, size_t len);
/* Whether the bytes are an integer that the module would increment, and that PHP can hold. */
bool value_to_integer(const char *bytes, size_t len, zend_long *integer);

#endif /* PHP_KCACHE_VALUE_H */
