/* The life of RDMACM identifiers: listeners, socket addresses, and destruction at a safe time.
 * Only the connector's thread may call these; a failure leaves its cause in connector->why. */
#ifndef OURIB_CONNECT_IDS_H
#define OURIB_CONNECT_IDS_H

#include <rdma/rdma_cma.h>

#include "connect/internal.h"

union ourib_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

union ourib_socket_address ourib_socket_address(const uint8_t ip[16], unsigned interface,
                                                uint16_t service);
void ourib_socket_address_ip(const struct sockaddr *address, uint8_t ip[16]);

/* Opens the connector's event channel, if it is not open. */
enum ourib_status ourib_ids_open(struct ourib_connector *connector);
/* After all stations are closed and all routes have let go. */
void ourib_ids_close(struct ourib_connector *connector);

enum ourib_status ourib_id_create(struct ourib_connector *connector, void *context,
                                  struct rdma_cm_id **id);
void ourib_id_destroy(struct ourib_connector *connector, struct rdma_cm_id *id);

/* Adds a listener to the station, which has room for it, and gives its port number. */
enum ourib_status ourib_id_listen(struct ourib_connector *connector, struct ourib_station *station,
                                  const struct ourib_ip *ip, uint16_t *service);

/* Fails unless the kernel has bound the identifier to the station's port. */
enum ourib_status ourib_id_check_port(struct ourib_connector *connector,
                                      const struct ourib_station *station,
                                      const struct rdma_cm_id *id);

/* Soft-RoCE loses the kernel's management queue pair for good if that sends while the link is
 * down or from an address that is gone. This asks the port, since its event may be on the way. */
bool ourib_id_may_send(const struct ourib_station *station, const uint8_t ip[16]);

/* Destroying an identifier sends a message, so this parks it until that is safe. */
void ourib_id_retire(struct ourib_connector *connector, const struct ourib_station *station,
                     struct rdma_cm_id *id);

/* Destroys the parked identifiers that have become safe, or whose device is going. */
void ourib_ids_sweep(struct ourib_connector *connector);

#endif
