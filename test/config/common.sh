# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. They run from the build folder, and do their work in a
# scratch folder that also stands for the installation and the user's home.
set -euo pipefail

BUILD=$PWD
SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=/dev/null
. "$BUILD/env.sh"
unset "${!OMPI_MCA_btl_ourib_@}"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
export OURIB_PREFIX=$scratch HOME=$scratch

fail() {
    echo "FAILED: $*"
    exit 1
}

# run STATUS|failure COMMAND...: keeps standard output in "out", and both streams in "all".
run() {
    local expected=$1 status=0
    shift
    echo "+ $*"
    "$@" > out 2> err || status=$?
    cat out err | tee all
    case $expected in
        failure) [ $status != 0 ] && [ $status != 124 ] ;;
        *) [ $status = "$expected" ] ;;
    esac || fail "the exit status was $status, not $expected"
}

said() {
    grep -Eq -- "$1" all || fail "nothing like /$1/ was printed"
}

never_said() {
    ! grep -E -- "$1" all || fail "the lines above were printed"
}

# Runs the functions named, or all that start with test_, each in a clean folder.
run_tests() {
    local test
    # shellcheck disable=SC2046
    [ $# -gt 0 ] || set -- $(compgen -A function test_)
    for test in "$@"; do
        echo "== $test"
        find "$scratch" -mindepth 1 -delete
        ("$test")
    done
}
