/* SPDX-License-Identifier: MIT */
/* A pipelined connection to a server, plain or with TLS, that never blocks once it is open. */
#ifndef FOLLOW_LINK_H
#define FOLLOW_LINK_H

#include <netdb.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "address.h"

/* What a reply answers. */
struct request {
	uint32_t kind;
	uint32_t key;		/* for the caller */
	int64_t sent_ms;
};

struct link {
	struct address address;
	const char *other_names[2];	/* that the certificate may have instead of the host's */
	char name[ADDRESS_TEXT_MAX];
	struct addrinfo *addresses;
	const struct addrinfo *untried;
	int64_t dialled_ms;		/* 0 until the next link_send() */
	int fd;
	SSL_CTX *context;
	BIO *bio;			/* NULL until an address has answered */
	SSL *tls;
	bool connected, heard;
	short blocked_on;		/* the poll() event that the last attempt lacked */
	int64_t heard_ms;

	struct resp_buf out;		/* write a command here, then call link_expect() */
	size_t sent;
	struct resp_buf requests;
	size_t answered;
	struct resp_buf in;
	size_t parsed;
	struct resp_reader reader;
};

/* Times are CLOCK_BOOTTIME. A call that returns -1 has noted a problem. */

/* NULL after a problem. Each of the files may be NULL. */
SSL_CTX *tls_context(const char *cacert, const char *cert, const char *key);

/* @tls may be NULL, and @node_name empty. Close the link whatever the result. */
int link_open(struct link *link, const struct address *address, SSL_CTX *tls,
	      const char *node_name, const char *url_name);
void link_close(struct link *link);
/* Put the numeric address that has answered in @address, or leave it if none has. */
void link_peer(const struct link *link, struct address *address);

void link_expect(struct link *link, struct request request);
struct pollfd link_pollfd(const struct link *link);
/* Send what waits, and fail if the server has been silent for too long. */
int link_send(struct link *link, int64_t now);
/* After an event of link_pollfd(): go on connecting, or read what has come. */
int link_receive(struct link *link, int64_t now);
/* Returns 1 with a reply and its @request, or a push; or 0. Its bytes stay in @link->in. */
int link_next(struct link *link, const struct resp_value **reply, struct request *request);
/* Drop the first @len bytes of @link->in, at most @link->parsed. */
void link_release(struct link *link, size_t len);

#endif
