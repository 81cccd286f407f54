/* The inside of struct ourib_ini_table, for this folder and its tests. */
#ifndef OURIB_INI_TABLE_H
#define OURIB_INI_TABLE_H

#include "ini/section.h"

struct ourib_ini_table {
    struct ourib_list sections;   /* in the order read, which is rising precedence */
    struct ourib_ini_file *files; /* own the paths and the texts that sections point into */
};

/* An empty table, or NULL. */
struct ourib_ini_table *ourib_ini_table_create(void);

/* Adds the sound sections of the file at `path`; or, unless `bytes` is NULL, of those bytes. */
enum ourib_status ourib_ini_table_add(struct ourib_ini_table *table, struct ourib_span path,
                                      const void *bytes, size_t size, const struct ourib_log *log);

#endif
