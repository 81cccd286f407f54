#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Each rank receives 200 messages of 64 KiB, 13,107,200 bytes, with a fresh buffer at one end.
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

for pml in ob1 ourib; do
    export OMPI_MCA_pml=$pml
    for limit in 0 256k; do
        run 0 simulate mpirun --timeout 200 -H "$hosts" --mca btl self,ourib --mca btl_ourib_report 1 \
            --mca btl_ourib_rcache_copy_limit $limit "${MPI_CHECK[@]}" used-once
        if [ $limit = 0 ]; then
            lines 2 ' get_bytes=13107200 '
        else
            lines 2 ' get_bytes=[12][0-9]{6} .* rcache_refusals=0 '
        fi
        quiet
    done
done
