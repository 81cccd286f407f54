/* Soft-iWARP, whose driver works on a TCP socket in the thread that calls it. */
#ifndef OURIB_DEVICE_SIW_H
#define OURIB_DEVICE_SIW_H

#include "device/port.h"

/* The driver copies a payload of up to this size behind its header. Before Linux commit
 * aac27aa8c5cf it takes the wrong bytes if they lie across a page boundary. */
enum { OURIB_SIW_SHORT_PAYLOAD = 32 };

bool ourib_device_is_siw(const struct ourib_device *device);

/* The driver sends without MSG_NOSIGNAL, so a post to a peer that has just closed would end the
 * program with SIGPIPE. This wraps the context's ibv_post_send; other devices pay nothing. */
void ourib_siw_shield_posts(struct ibv_context *context);

#endif
