#!/bin/bash
# ourib is asked for, but UCX wins the choice of PML.
# shellcheck source=test/field/helpers.sh
. "$(dirname "$0")/helpers.sh"

if ! ompi_info --parsable --param pml ucx | grep '^mca:pml:ucx:' > /dev/null; then
    echo "skipped: this Open MPI has no UCX"
    exit 77
fi

run 0 simulate env UCX_TLS=self,posix mpirun --timeout 200 -np 4 --mca btl self,ourib \
    --mca pml ucx,ob1 --mca pml_ucx_tls any --mca pml_ucx_devices any "${MPI_CHECK[@]}" --scale 20 all-pairs
lines 1 '^ourib'
says 'carried nothing.* ucx .*--mca pml ob1'
