/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers whose pages change between sends. An adapter follows the pages that were pinned, so a
 * registration kept too long sends old bytes, or receives where nobody looks. */
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A smaller region could be copied, once it has been replaced a few times. */
enum { REGION = 256 * KIB, PART = 64 * KIB, ROUNDS = 4 };
enum way {
    BY_MUNMAP,
    BY_MAP_FIXED,
    BY_MADVISE,
    BY_MREMAP_AWAY,
    BY_MREMAP_SHRINK,
    /* Open MPI's memory hooks see none of these. */
    BY_MREMAP_ONTO,
    BY_RAW_MUNMAP,
    BY_RAW_MMAP,
    BY_RAW_MADVISE,
    BY_DONTNEED_LOCKED,
};
enum file_way { BY_HOLE, BY_TRUNCATION_UNDER_PRIVATE, BY_TRUNCATION };

static unsigned char *map(void *address, size_t bytes, int flags)
{
    void *mapped =
        mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    EXPECT(mapped != MAP_FAILED, "mmap: %s", strerror(errno));
    return mapped;
}

/* The buffer is first a source and then a target, or the other way round. */
static void use_buffer(unsigned char *buffer, size_t bytes)
{
    static uint64_t uses;
    for (int turn = 0; turn < 2; turn++) {
        uses++;
        if (job.leads == (turn == 0)) {
            fill(buffer, bytes, uses);
            MPI_Send(buffer, (int)bytes, MPI_BYTE, job.partner, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, (int)bytes, MPI_BYTE, job.partner, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            verify(buffer, bytes, uses);
        }
    }
}

/* Uses a buffer while the partner uses a steady one. Two stale buffers could hide each other. */
static void use_in_turn(unsigned char *changing, size_t bytes)
{
    static unsigned char steady[REGION];
    use_buffer(job.leads ? changing : steady, bytes);
    use_buffer(job.leads ? steady : changing, bytes);
}

static void replace_pages_unhooked(enum way way, unsigned char *start, size_t bytes)
{
    enum { DONTNEED_LOCKED = 24 }; /* Linux 5.18 */
    const int rights = PROT_READ | PROT_WRITE, fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    bool done;
    switch (way) {
    case BY_MREMAP_ONTO:
        done = mremap(map(NULL, bytes, 0), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
               start;
        break;
    case BY_RAW_MUNMAP:
        done = syscall(SYS_munmap, start, bytes) == 0 && map(start, bytes, MAP_FIXED_NOREPLACE);
        break;
    case BY_RAW_MMAP:
        done = syscall(SYS_mmap, start, bytes, rights, fixed, -1, 0L) == (long)start;
        break;
    case BY_RAW_MADVISE:
        done = syscall(SYS_madvise, start, bytes, MADV_DONTNEED) == 0;
        break;
    default:
        done = mlock(start, bytes) == 0 && madvise(start, bytes, DONTNEED_LOCKED) == 0 &&
               munlock(start, bytes) == 0;
    }
    EXPECT(done, "cannot replace the pages: %s", strerror(errno));
}

/* Puts other pages at the same addresses. Holes are filled without MAP_FIXED, which would itself
 * tell the memory hooks. */
static void replace_pages(enum way way, unsigned char *start, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *elsewhere;
    switch (way) {
    case BY_MUNMAP:
        EXPECT(munmap(start, bytes) == 0, "munmap: %s", strerror(errno));
        map(start, bytes, MAP_FIXED_NOREPLACE);
        break;
    case BY_MAP_FIXED:
        map(start, bytes, MAP_FIXED);
        break;
    case BY_MADVISE:
        EXPECT(madvise(start, bytes, MADV_DONTNEED) == 0, "madvise: %s", strerror(errno));
        break;
    case BY_MREMAP_AWAY:
        elsewhere = mremap(start, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, bytes, 0));
        EXPECT(elsewhere != MAP_FAILED, "mremap: %s", strerror(errno));
        map(start, bytes, MAP_FIXED_NOREPLACE);
        munmap(elsewhere, bytes);
        break;
    case BY_MREMAP_SHRINK:
        EXPECT(mremap(start, bytes, page, 0) == start, "mremap: %s", strerror(errno));
        if (bytes > page)
            map(start + page, bytes - page, MAP_FIXED_NOREPLACE);
        break;
    default:
        replace_pages_unhooked(way, start, bytes);
    }
}

static void remap(int way)
{
    static const size_t parts[][2] = {{0, REGION}, {PART, PART}, {0, PART}, {REGION - PART, PART}};
    unsigned char *region = map(NULL, REGION, 0);
    use_in_turn(region, REGION);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        replace_pages((enum way)way, region + parts[i][0], parts[i][1]);
        use_in_turn(region, REGION);
    }
    munmap(region, REGION);
}

/* The mapping stays as it is, and the file loses its pages. */
static void change_file(int way)
{
    const int fd = memfd_create("buffer", 0), hole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    EXPECT(fd >= 0 && ftruncate(fd, REGION) == 0, "no file: %s", strerror(errno));
    unsigned char *region =
        mmap(NULL, REGION, PROT_READ | PROT_WRITE,
             way == BY_TRUNCATION_UNDER_PRIVATE ? MAP_PRIVATE : MAP_SHARED, fd, 0);
    EXPECT(region != MAP_FAILED, "mmap: %s", strerror(errno));
    for (off_t offset = 0; offset < REGION; offset += PART) {
        use_in_turn(region, REGION);
        EXPECT(way == BY_HOLE ? fallocate(fd, hole, offset, PART) == 0
                              : ftruncate(fd, offset) == 0 && ftruncate(fd, REGION) == 0,
               "cannot change the file: %s", strerror(errno));
    }
    use_in_turn(region, REGION);
    munmap(region, REGION);
    close(fd);
}

/* Only the first use of the buffer needs to register it. */
static void unmap_elsewhere(int variant)
{
    (void)variant;
    unsigned char *region = map(NULL, REGION, 0);
    for (int round = 0; round < ROUNDS; round++) {
        use_in_turn(region, REGION);
        for (int i = 0; i < 2000; i++)
            munmap(map(NULL, PART, 0), PART);
    }
    munmap(region, REGION);
}

/* free() gives a block back by munmap above the threshold, and by shrinking the heap below it. */
static void free_and_allocate(int mmap_threshold)
{
    enum { GLIBC_DEFAULT = 128 * KIB };
    mallopt(M_MMAP_THRESHOLD, mmap_threshold);
    for (int i = 0; i < ROUNDS; i++) {
        unsigned char *block = allocate(REGION);
        use_in_turn(block, REGION);
        free(block);
        malloc_trim(0);
    }
    mallopt(M_MMAP_THRESHOLD, GLIBC_DEFAULT);
}

static void reuse(int variant)
{
    (void)variant;
    unsigned char *region = map(NULL, REGION, 0);
    for (int i = 0; i < ROUNDS; i++)
        use_buffer(region, REGION);
    munmap(region, REGION);
}

static void used_once(int variant)
{
    (void)variant;
    for (int i = 0; i < 100; i++) {
        unsigned char *buffer = map(NULL, PART, 0);
        use_in_turn(buffer, PART);
        munmap(buffer, PART);
    }
}

static void overlap(int variant)
{
    (void)variant;
    unsigned char *region = map(NULL, 4 * REGION, 0);
    for (int i = 0; i < scaled(24); i++)
        use_buffer(region + mix(i, 0) % (3 * REGION), PART + mix(i, 1) % (REGION - PART));
    munmap(region, 4 * REGION);
}

static void read_only(int variant)
{
    (void)variant;
    static const size_t sizes[] = {8, 3000, 40000, REGION};
    unsigned char *region = map(NULL, REGION, 0);
    fill(region, REGION, job.rank);
    EXPECT(mprotect(region, REGION, PROT_READ) == 0, "mprotect: %s", strerror(errno));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        MPI_Request request;
        MPI_Isend(region, (int)sizes[i], MPI_BYTE, job.partner, 0, MPI_COMM_WORLD, &request);
        receive_checked(sizes[i], job.partner, job.partner, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    /* What was registered for reading is now written to, and no hook has said so. */
    EXPECT(mprotect(region, REGION, PROT_READ | PROT_WRITE) == 0, "mprotect: %s", strerror(errno));
    use_in_turn(region, REGION);
    munmap(region, REGION);
}

/* Pages never written share the kernel's zero page, until a write gives them their own. */
static void untouched(int variant)
{
    (void)variant;
    unsigned char *region = map(NULL, REGION, 0), *in = allocate(REGION);
    memset(in, 1, REGION);
    MPI_Sendrecv(region, REGION, MPI_BYTE, job.partner, 0, in, REGION, MPI_BYTE, job.partner, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify_all(in, REGION, 0);
    use_in_turn(region, REGION);
    munmap(region, REGION);
    free(in);
}

const struct check_case memory_cases[] = {
    {"reuse", reuse, 0, 0},
    {"overlap", overlap, 0, 0},
    {"munmap", remap, BY_MUNMAP, 0},
    {"map-fixed", remap, BY_MAP_FIXED, 0},
    {"madvise", remap, BY_MADVISE, 0},
    {"mremap-away", remap, BY_MREMAP_AWAY, 0},
    {"mremap-shrink", remap, BY_MREMAP_SHRINK, 0},
    {"free-mapped", free_and_allocate, REGION / 2, 0},
    {"free-heap", free_and_allocate, REGION * 4, 0},
    {"read-only", read_only, 0, 0},
    {"untouched", untouched, 0, 0},
    {"used-once", used_once, 0, 0},
    {0},
};

const struct check_case unhooked_cases[] = {
    {"mremap-onto", remap, BY_MREMAP_ONTO, 0},
    {"raw-munmap", remap, BY_RAW_MUNMAP, 0},
    {"raw-mmap", remap, BY_RAW_MMAP, 0},
    {"raw-madvise", remap, BY_RAW_MADVISE, 0},
    {"dontneed-locked", remap, BY_DONTNEED_LOCKED, 0},
    {"file-hole", change_file, BY_HOLE, 0},
    {"file-truncated", change_file, BY_TRUNCATION, 0},
    {"private-file-truncated", change_file, BY_TRUNCATION_UNDER_PRIVATE, 0},
    {"unmap-elsewhere", unmap_elsewhere, 0, 0},
    {0},
};
