// SPDX-License-Identifier: GPL-2.0
/* Preloaded, this makes a name take as long as two name servers that are down would. */
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

int getaddrinfo(const char *restrict name, const char *restrict service,
		const struct addrinfo *restrict req, struct addrinfo **restrict pai)
{
	__typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");

	sleep(11);
	return next(name, service, req, pai);
}
