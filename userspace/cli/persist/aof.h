/* SPDX-License-Identifier: MIT */
/* Reading Redis's append-only file in its command form, with or without kcache's frames. */
#ifndef PERSIST_AOF_H
#define PERSIST_AOF_H

#include "frame.h"
#include "replay.h"

#define RDB_ADVICE "copy its strings from a running server with kcache follow --once redis://HOST"

/* How a file ends, from best to worst. */
enum aof_flaw {
	AOF_WHOLE,
	AOF_NO_END_MARK,	/* a journal, after a whole block */
	AOF_BAD_TAIL,		/* cut off or damaged, and nothing valid follows */
	AOF_BAD_DUMP_TAIL,	/* the same where keys may be lost, as in a dump, which was once whole */
	AOF_DAMAGED,		/* valid records follow the damage */
};

struct aof {
	const char *data;
	size_t len;
	size_t end;		/* of what can be replayed; less than @len after most flaws */
	size_t at;		/* the next record, or the place of @error */
	enum aof_flaw flaw;
	char error[512];	/* the flaw, or why the file is refused */

	/* Private. */
	size_t checked;		/* the end of the last transaction or block that was found whole */
	struct file_header header;
	uint32_t blocks;
	struct resp_reader reader;
};

void aof_open(struct aof *aof, const char *data, size_t len);
void aof_close(struct aof *aof);
/* Replay about @bytes more. Returns 1 if there is more, 0 at @end, or -1 if the file is refused. */
int aof_replay(struct aof *aof, struct replay *replay, size_t bytes);

#endif
