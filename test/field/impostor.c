/* Preloaded to play another library or another Open MPI; the build picks which. */
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef OTHER_OPEN_MPI
__attribute__((visibility("default"))) const char opal_version_string[] = "3.1.6";
#else
int munmap(void *address, size_t length);

/* Goes past the C library, where Open MPI has put its hook. */
__attribute__((visibility("default"))) int munmap(void *address, size_t length)
{
    return (int)syscall(SYS_munmap, address, length);
}
#endif
