# shellcheck shell=bash
# What the replays of field cases share. They run from the build folder, on the simulated fabric,
# with one Open MPI daemon for each host. A test sets `fabric` and `hosts`.
set -euo pipefail

BUILD=$PWD
TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
MPI_CHECK=("$BUILD/test/mpi/mpi_check" --timeout 120)
fabric=mlx5 hosts=node1,node2

if ! command -v jq > /dev/null; then
    echo "skipped: needs jq"
    exit 77
fi
# shellcheck source=/dev/null
. "$BUILD/env.sh"
unset OMPI_MCA_btl_ourib_device_param_files
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

fail() {
    echo "FAILED: $*"
    exit 1
}

simulate() {
    "$TOP/scripts/sim" --build "$BUILD" --fabric "$fabric" -- "$@"
}

# run STATUS|nonzero COMMAND...: standard output goes to "out", and all of it to "output".
run() {
    local wanted=$1 status=0
    shift
    echo "+ $*"
    "$@" > out 2> err < /dev/null || status=$?
    cat out err > output
    if [[ $(head -c1 out) = '{' ]]; then jq .findings out && cat err; else cat output; fi
    [ "$status" = "$wanted" ] || [[ $wanted = nonzero && $status != 0 ]] ||
        fail "the status is $status, not $wanted"
}

# job STATUS [MPIRUN-OPTIONS]: all pairs of ranks exchange checked data.
job() {
    run "$1" simulate mpirun --timeout 200 -H "$hosts" --mca pml ob1 --mca btl self,ourib \
        --mca btl_ourib_report 1 "${@:2}" "${MPI_CHECK[@]}" --scale 20 "${cases:-all-pairs}"
}

# doctor STATUS [OPTIONS]
doctor() {
    run "$1" simulate mpirun --timeout 200 -H "$hosts" --map-by ppr:1:node "$BUILD/ourib_doctor" "${@:2}"
}

# Lines are joined, since the tools fold theirs.
says() {
    tr -s ' \n' ' ' < output | grep -Eq -- "$1" || fail "nothing like /$1/ was printed"
}

never_says() {
    ! grep -Ei -- "$1" output || fail "the lines above match /$1/"
}

# lines COUNT PATTERN
lines() {
    local count
    count=$(grep -Ec -- "$2" output || true)
    [ "$count" = "$1" ] || fail "$count lines match /$2/, not $1"
}

quiet() {
    lines 0 '^ourib(: (error|warning)|\[)'
}

holds() {
    jq -e "$1" out > /dev/null || fail "the JSON does not satisfy $1"
}

# problems ['CODE HOST...']: the doctor found this kind of problem and no other.
problems() {
    holds "[.findings[] | select(.severity == \"problem\") | [.code] + .hosts | join(\" \")]
        | unique == [${1:+\"$1\"}]"
}

# finding CODE HOST PATTERN: one that is about this host alone.
finding() {
    holds "any(.findings[]; .code == \"$1\" and .hosts == [\"$2\"] and (.cause + \" \" + .cure | test(\"$3\")))"
}
