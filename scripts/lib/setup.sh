# shellcheck shell=bash
# Sourced by scripts/demo, scripts/test and .ci/run. Each step does nothing once it is done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

RUN_PACKAGES=(python3-venv libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri libwayland-client0 libwayland-cursor0
    libwayland-egl1 libxkbcommon0 libx11-6)
# pywayland has no wheel for Arm, and is compiled there.
[ "$(uname -m)" = x86_64 ] || RUN_PACKAGES+=(gcc python3-dev libffi-dev pkg-config libwayland-dev wayland-protocols)

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. Make sure that you have the likes of: $*" >&2
        return
    fi
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing system packages: ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 || true # one dead source need not stop the rest
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
        echo "They could not be installed. Going on without them." >&2
}

# make_venv FOLDER PIP_ARGUMENTS...
make_venv() {
    local venv=$1 stamp
    shift
    stamp="$venv/.installed-$({ echo "$@"; cat "$ROOT/pyproject.toml"; } | sha256sum | cut -c1-16)"
    [ ! -e "$stamp" ] || return 0
    echo "Installing Python packages into $venv" >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
    touch "$stamp"
}
