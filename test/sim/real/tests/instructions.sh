#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The instructions that ourib itself spends on a send and a receive, or on a put, over libmlx5. The
# limits are 5% above the counts of Debian 12's compiler and Open MPI, and hold for those only.
# shellcheck source=test/sim/real/tests/common.sh
. "$(dirname "$0")/common.sh"

if ! command -v valgrind > /dev/null || [[ $(cc -dumpmachine)-$(cc -dumpversion) != x86_64-*-12 ||
    $(ompi_info --version) != *v4.1.* || ${OURIB_TEST_CFLAGS:-} != *-O2* ||
    $OURIB_TEST_CFLAGS =~ sanitize|coverage ]]; then
    echo "skipped: needs valgrind, Open MPI 4.1, and a plain build by gcc 12 on x86-64"
    exit 77
fi
# shellcheck disable=SC2046
cc -O2 -D_GNU_SOURCE -o costs "$TOP/test/bench/costs.c" $(mpicc --showme:compile) $(mpicc --showme:link)

# count PML LEVEL SIZE...
count() {
    rm -f dump.*
    on mlx5 mpirun --mca pml "$1" --mca btl self,ourib -np 1 -H node1 valgrind --quiet --tool=callgrind \
        --collect-atstart=no --compress-strings=no --callgrind-out-file="$PWD/dump" ./costs "${@:2}" : \
        -np 1 -H node2 ./costs "${@:2}"
    carried mlx5 2 1000
}

# at_most CASE LIMIT
at_most() {
    local least
    least=$(grep -l "Request: $1$" dump.* | xargs -n 1 awk -v counted=1 -f "$TOP/test/bench/profile.awk" |
        awk '$1 == "object" && $3 ~ /^mca_(btl|pml)_ourib/ && (!least || $2 < least) {least = $2}
            END {print least + 0}')
    echo "$1: $least instructions (at most $2)"
    ((least > 0 && least <= $2)) || fail "that is out of range"
}

count ob1 each 0 8 100 256 1024
at_most send_0B 217
at_most send_8B 223
at_most send_100B 340
at_most send_256B 367
at_most send_1024B 625
count ourib each 8 1024
at_most send_8B 485
at_most send_1024B 878
count ourib crowded 8
at_most send_8B 502
OMPI_MCA_osc=rdma OMPI_MCA_mpi_yield_when_idle=1 count ob1 each-one-sided
at_most put_8B 477
