// Preloaded into a process, this moves its calendar by CLOCK_SHIFT seconds, or by the little-endian number
// in the file CLOCK_SHIFT_FILE, which may change while it runs.

#include <endian.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static uint64_t fixed;
static const volatile uint64_t *shift = &fixed;

__attribute__((constructor)) static void find_shift(void) {
    const char *path = getenv("CLOCK_SHIFT_FILE");
    if (path) {
        shift = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, open(path, O_RDONLY | O_CLOEXEC), 0);
    } else {
        fixed = htole64(atoll(getenv("CLOCK_SHIFT")));
    }
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = syscall(SYS_clock_gettime, clock, now);
    if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
        now->tv_sec += (int64_t)le64toh(*shift);
    }
    return status;
}

// SQLite's way to ask.
int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    struct timespec exact;
    int status = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return status;
}
