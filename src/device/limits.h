/* What a port can do: first as the device and the INI files say, then as trial shows. For the
 * survey, on its thread. */
#ifndef OURIB_DEVICE_LIMITS_H
#define OURIB_DEVICE_LIMITS_H

#include "device/port.h"

/* Fills in the settings and the speed of a port whose state has been read. */
void ourib_limits_resolve(struct ourib_port *port, const struct ourib_ini_table *table,
                          const struct ourib_log *log);

/* Fills in the limits in force. If no RC queue pair can be had, returns the name of the call that
 * failed, with errno set; otherwise NULL. */
const char *ourib_limits_try(struct ourib_port *port, const struct ourib_log *log);

/* From the codes in ibv_port_attr. Never 0. */
uint32_t ourib_limits_megabits(unsigned speed, unsigned width);

#endif
