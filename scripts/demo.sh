#!/usr/bin/env bash
# Installs what is missing, builds gpuspk and runs its demo. Arguments go to "gpuspk demo".
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

build build
build/gpuspk demo "$@"
