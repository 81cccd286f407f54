/* What only the preloaded library needs. */
#include "object.h"

#include <errno.h>
#include <stdlib.h>

__attribute__((constructor)) static void join_fabric(void)
{
    const char *directory = getenv("OURIB_SIM_DIRECTORY");
    if (directory)
        sim_fabric_attach(directory);
}

/* Other people's programs try these, and libibverbs would crash on a simulated object. */

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)qp, (void)gid, (void)lid;
    return EOPNOTSUPP;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    (void)qp, (void)ece;
    return EOPNOTSUPP;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    (void)qp;
    return NULL;
}
