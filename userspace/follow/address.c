// SPDX-License-Identifier: MIT
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "address.h"

#define DEFAULT_PORT 6379

bool parse_host(struct resp_str text, char *host)
{
	if (text.len >= HOST_MAX)
		return false;
	for (size_t i = 0; i < text.len; i++)
		if (!text.ptr[i] || !(isalnum((unsigned char)text.ptr[i]) || strchr("-._:%", text.ptr[i])))
			return false;
	memcpy(host, text.ptr, text.len);
	host[text.len] = '\0';
	return true;
}

bool is_numeric(const char *host)
{
	struct in_addr ipv4;

	return strchr(host, ':') || inet_pton(AF_INET, host, &ipv4);
}

static bool parse_port(struct resp_str text, uint16_t *port)
{
	int64_t number;

	if (!resp_to_int(text, &number) || number < 1 || number > UINT16_MAX)
		return false;
	*port = number;
	return true;
}

bool parse_endpoint(struct resp_str text, struct address *address)
{
	const char *colon = memrchr(text.ptr, ':', text.len);
	size_t host_len = colon ? colon - text.ptr : 0;

	return colon && parse_host((struct resp_str){ text.ptr, host_len }, address->host) &&
	       parse_port((struct resp_str){ colon + 1, text.len - host_len - 1 }, &address->port);
}

const char *format_address(char *text, const struct address *address)
{
	snprintf(text, ADDRESS_TEXT_MAX, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
		 address->host, address->port);
	return text;
}

static const char *parse_user(struct resp_str text, char *user, size_t room)
{
	size_t len = 0;

	if (memchr(text.ptr, ':', text.len))
		return "a password in the URL shows in the list of processes; give it with --password-file";
	for (size_t i = 0; i < text.len; i++) {
		unsigned int byte = (unsigned char)text.ptr[i];

		if (byte == '%') {
			if (i + 2 >= text.len || !isxdigit((unsigned char)text.ptr[i + 1]) ||
			    !isxdigit((unsigned char)text.ptr[i + 2]))
				return "a % in the URL's user must be written %25";
			byte = strtoul((char[]){ text.ptr[i + 1], text.ptr[i + 2], 0 }, NULL, 16);
			i += 2;
		}
		if (!byte || len + 1 == room)
			return "the URL's user is too long, or holds a zero byte";
		user[len++] = byte;
	}
	user[len] = '\0';
	return NULL;
}

static const char *parse_authority(struct resp_str text, struct address *address)
{
	bool bracketed = text.len && *text.ptr == '[';
	struct resp_str host;

	if (bracketed) {
		if (!memchr(text.ptr, ']', text.len))
			return "the URL's [ has no ]";
		resp_cut(&text, '[');
		host = resp_cut(&text, ']');
		if (resp_cut(&text, ':').len)
			return "only :PORT may follow the URL's ]";
	} else {
		host = resp_cut(&text, ':');
		if (memchr(text.ptr, ':', text.len))
			return "an IPv6 address in a URL needs brackets, as in redis://[::1]:6379";
	}
	if (!host.len || !parse_host(host, address->host))
		return "the URL has no valid host";
	address->port = DEFAULT_PORT;
	if (text.len && !parse_port(text, &address->port))
		return "the URL's port must be a number from 1 to 65535";
	return NULL;
}

const char *parse_url(const char *text, struct url *url)
{
	const char *slashes = strstr(text, "://"), *at, *error;
	struct resp_str scheme = { text, slashes ? slashes - text : 0 }, rest, db;
	int64_t number = 0;

	*url = (struct url){ .tls = resp_is(scheme, "rediss") || resp_is(scheme, "valkeys") };
	if (!slashes || !(url->tls || resp_is(scheme, "redis") || resp_is(scheme, "valkey")))
		return "the URL must start with redis://, or rediss:// for TLS";
	text = slashes + strlen("://");
	at = strrchr(text, '@');
	if (at) {
		error = parse_user((struct resp_str){ text, at - text }, url->user, sizeof(url->user));
		if (error)
			return error;
		text = at + 1;
	}
	if (strpbrk(text, "?#"))
		return "the URL takes no ? or # part; see kcache follow --help for the options";
	rest = (struct resp_str){ text, strlen(text) };
	error = parse_authority(resp_cut(&rest, '/'), &url->address);
	if (error)
		return error;
	db = resp_cut(&rest, '/');
	if (rest.len || (db.len && (!resp_to_int(db, &number) || number < 0 || number > INT32_MAX)))
		return "the URL's path must be a database's number";
	url->db = number;
	url->names_db = db.len;
	return NULL;
}
