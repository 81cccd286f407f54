#include "btl/inbox.h"

#include <errno.h>
#include <stdlib.h>

#include "btl/engine.h"

enum { LONGEST_CHAIN = 16, LARGEST_BATCH = 8 };

_Static_assert(offsetof(struct ourib_arrival, header) + OURIB_RECEIVER_SLACK <=
                   OURIB_BUFFER_OVERHEAD,
               "a buffer's stride holds its bookkeeping, and the slack after a full payload");

struct ourib_inbox_block {
    struct ourib_inbox_block *next;
    struct ourib_block block;
};

static void make_spare(struct ourib_inbox *inbox, struct ourib_arrival *arrival)
{
    arrival->next = inbox->spare;
    inbox->spare = arrival;
    inbox->spare_count++;
}

enum ourib_status ourib_inbox_add(struct ourib_inbox *inbox, const struct ourib_rail *rail,
                                  uint32_t count)
{
    const struct ourib_engine *engine = rail->engine;
    const size_t stride = ourib_sizing_stride(engine->sizing.buffer_size);
    struct ourib_inbox_block *added = malloc(sizeof *added);
    if (!added || ourib_block_pin(&added->block, engine->memory, rail->port->device, count * stride,
                                  IBV_ACCESS_LOCAL_WRITE) != OURIB_OK) {
        free(added);
        return OURIB_ERR_NO_MEMORY;
    }
    if (!inbox->blocks) {
        inbox->threaded = engine->threaded;
        inbox->buffer_size = engine->sizing.buffer_size;
        /* A quarter at most, so that a sender without credit is always owed half of them. */
        inbox->batch = (uint16_t)OURIB_MIN(count / 4, LARGEST_BATCH);
    }
    added->next = inbox->blocks;
    inbox->blocks = added;
    inbox->count += count;
    ourib_lock_take(&inbox->lock, inbox->threaded);
    for (size_t i = count; i-- > 0;) {
        struct ourib_arrival *arrival = (void *)((char *)added->block.bytes + i * stride);
        arrival->key = added->block.mr->lkey;
        make_spare(inbox, arrival);
    }
    ourib_lock_drop(&inbox->lock, inbox->threaded);
    return OURIB_OK;
}

void ourib_inbox_cleanup(struct ourib_inbox *inbox, struct ourib_memory *memory)
{
    for (struct ourib_inbox_block *block = inbox->blocks, *next; block; block = next) {
        next = block->next;
        ourib_block_unpin(&block->block, memory);
        free(block);
    }
    *inbox = (struct ourib_inbox){0};
}

static int post_chain(struct ourib_inbox *inbox)
{
    struct ibv_recv_wr requests[LONGEST_CHAIN], *refused = requests;
    struct ibv_sge scatter[LONGEST_CHAIN];
    int count = 0;
    for (; inbox->spare && count < LONGEST_CHAIN; count++) {
        struct ourib_arrival *arrival = inbox->spare;
        inbox->spare = arrival->next;
        scatter[count] =
            (struct ibv_sge){(uintptr_t)&arrival->header, inbox->buffer_size, arrival->key};
        requests[count] = (struct ibv_recv_wr){.wr_id = (uintptr_t)arrival,
                                               .next = &requests[count + 1],
                                               .sg_list = &scatter[count],
                                               .num_sge = 1};
    }
    requests[count - 1].next = NULL;
    inbox->spare_count -= (uint32_t)count;
    const int error = inbox->srq ? ibv_post_srq_recv(inbox->srq, requests, &refused)
                                 : ibv_post_recv(inbox->qp, requests, &refused);
    if (OURIB_LIKELY(!error))
        return count;
    for (; refused; refused = refused->next)
        make_spare(inbox, (struct ourib_arrival *)(uintptr_t)refused->wr_id);
    return -abs(error);
}

static int post_spares(struct ourib_inbox *inbox)
{
    int total = 0;
    while (inbox->spare) {
        const int posted = post_chain(inbox);
        if (posted < 0)
            return posted;
        total += posted;
    }
    return total;
}

int ourib_inbox_refill(struct ourib_inbox *inbox)
{
    ourib_lock_take(&inbox->lock, inbox->threaded);
    const int posted = post_spares(inbox);
    ourib_lock_drop(&inbox->lock, inbox->threaded);
    return posted;
}

int ourib_inbox_return(struct ourib_inbox *inbox, struct ourib_arrival *arrival)
{
    ourib_lock_take(&inbox->lock, inbox->threaded);
    make_spare(inbox, arrival);
    const int posted = inbox->spare_count >= inbox->batch ? post_spares(inbox) : 0;
    ourib_lock_drop(&inbox->lock, inbox->threaded);
    return posted;
}
