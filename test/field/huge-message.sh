#!/bin/bash
# A message over 2 GiB is read in one piece after another, with no copy.
# shellcheck source=test/field/helpers.sh
. "$(dirname "$0")/helpers.sh"

cases=huge job 0
says "get_bytes=$((2050 << 20)) "
quiet
