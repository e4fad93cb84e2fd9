// SPDX-License-Identifier: MIT
/*
 * The processor's own instruction takes a quarter of the instructions that XXH3 does. Debian has
 * no static library that uses it. Each use waits three cycles for the one before, so long
 * input is summed as three stripes side by side.
 */
#include <stdbool.h>
#include <string.h>

#include "crc32c.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WITH_INSTRUCTION	__attribute__((target("sse4.2")))
#define has_instruction()	__builtin_cpu_supports("sse4.2")
#define add_word(crc, word)	_mm_crc32_u64(crc, word)
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define WITH_INSTRUCTION	__attribute__((target("+crc")))
#define has_instruction()	(getauxval(AT_HWCAP) & HWCAP_CRC32)
#define add_word(crc, word)	__crc32cd(crc, word)
#else
#define WITH_INSTRUCTION
#define has_instruction()	false
#define add_word(crc, word)	(crc)
#endif

/* Polynomials have their constant term in the highest bit. */
#define POLYNOMIAL	0x82f63b78
#define STRIPE		5120UL
/*
 * A stripe of zeroes multiplies a CRC by x to the power of 8 * STRIPE. This is that power modulo
 * POLYNOMIAL, less the 33 that move_past_stripe() adds. STRIPE is chosen so that it has few bits set.
 */
#define PAST_STRIPE	0xca110698
/* The bytes of each stripe that one turn of a loop takes. */
#define STEP		512

static uint32_t times_x(uint32_t factor)
{
	return factor >> 1 ^ (factor & 1) * POLYNOMIAL;
}

/* Unrolled, this is a shift for each of those bits. The instruction takes the remainder. */
WITH_INSTRUCTION static uint64_t move_past_stripe(uint64_t crc)
{
	uint64_t product = 0;

#pragma GCC unroll 32
	for (int bit = 0; bit < 32; bit++)
		if (PAST_STRIPE >> bit & 1)
			product ^= crc << bit;
	return add_word(0, product);
}

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

WITH_INSTRUCTION static uint32_t add_three_stripes(uint64_t first, const uint8_t *bytes)
{
	uint64_t second = 0, third = 0;

	for (const uint8_t *end = bytes + STRIPE; bytes != end; bytes += STEP) {
#pragma GCC unroll 64
		for (size_t at = 0; at < STEP; at += sizeof(uint64_t)) {
			first = add_word(first, word_at(bytes + at));
			second = add_word(second, word_at(bytes + at + STRIPE));
			third = add_word(third, word_at(bytes + at + 2 * STRIPE));
		}
	}
	return move_past_stripe(move_past_stripe(first) ^ second) ^ third;
}

WITH_INSTRUCTION static uint32_t add_words(uint64_t crc, const uint8_t *bytes, size_t len)
{
	for (; len >= 3 * STRIPE; len -= 3 * STRIPE, bytes += 3 * STRIPE)
		crc = add_three_stripes(crc, bytes);
	for (; len >= STEP; len -= STEP, bytes += STEP) {
#pragma GCC unroll 64
		for (size_t at = 0; at < STEP; at += sizeof(uint64_t))
			crc = add_word(crc, word_at(bytes + at));
	}
	for (const uint8_t *end = bytes + len; bytes != end; bytes += sizeof(uint64_t))
		crc = add_word(crc, word_at(bytes));
	return crc;
}

/* The remainder of a byte is the sum of its bits' remainders. */
static void fill_table(uint32_t *table)
{
	for (uint32_t bit = 0x80, rest = POLYNOMIAL; bit; bit >>= 1, rest = times_x(rest))
		for (uint32_t higher = 0; higher <= UINT8_MAX; higher += 2 * bit)
			table[higher + bit] = table[higher] ^ rest;
}

static uint32_t add_bytes(uint32_t crc, const uint8_t *bytes, size_t len)
{
	static __thread uint32_t table[UINT8_MAX + 1];

	if (!table[UINT8_MAX])
		fill_table(table);
	for (size_t i = 0; i < len; i++)
		crc = crc >> 8 ^ table[(uint8_t)crc ^ bytes[i]];
	return crc;
}

uint32_t crc32c(uint32_t crc, const void *bytes, size_t len)
{
	size_t in_words = has_instruction() ? len - len % sizeof(uint64_t) : 0;

	crc = ~crc;
	if (in_words)
		crc = add_words(crc, bytes, in_words);
	return ~add_bytes(crc, (const uint8_t *)bytes + in_words, len - in_words);
}
