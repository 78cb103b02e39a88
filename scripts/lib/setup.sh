# shellcheck shell=bash
# Sourced by scripts/demo, scripts/test and .ci/run. Each step does nothing once it is done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

RUN_PACKAGES=(python3-venv libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri libwayland-client0 libwayland-cursor0
    libwayland-egl1 libxkbcommon0 libx11-6 libdrm2 libgbm1 fontconfig fonts-dejavu-core libfribidi0)
# pywayland has no wheel for Arm, and is compiled there.
[ "$(uname -m)" = x86_64 ] ||
    RUN_PACKAGES+=(gcc python3-dev libffi-dev pkg-config libwayland-dev wayland-protocols)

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

new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

pip_in() {
    "$1/bin/python" -m pip --quiet --disable-pip-version-check "${@:2}" >&2
}

# make_venv FOLDER PIP_ARGUMENTS...
make_venv() {
    local venv=$1 python=${PYTHON:-python3} stamp fresh=
    shift
    stamp="$venv/.installed-$({ echo "$@"; cat "$ROOT/pyproject.toml"; } | sha256sum | cut -c1-16)"
    [ ! -e "$stamp" ] || return 0
    echo "Installing Python packages into $venv" >&2
    if [ -f "$venv/pyvenv.cfg" ] && ! new_enough "$venv/bin/python"; then
        rm -r -- "$venv"
    fi
    if [ ! -x "$venv/bin/pip" ]; then
        new_enough "$python" || {
            echo "posedemo needs Python 3.10 or later, and $python is $("$python" -V 2>&1). JetPack 5 and Ubuntu 20.04" \
                "come with 3.8. Install a newer one, and name it: PYTHON=python3.11 $0" >&2
            exit 1
        }
        "$python" -m venv "$venv"
        fresh=1
    fi
    pip_in "$venv" install "$@" || {
        [ -z "$fresh" ] || rm -r -- "$venv" # so that another Python can be named
        echo "pip failed. If it found no ai-edge-litert, this Python is too new for LiteRT. Name an older one:" \
            "PYTHON=python3.13 $0" >&2
        exit 1
    }
    # OpenVINO brings this package, which reports each import to its maker, and works without it.
    pip_in "$venv" uninstall --quiet --yes openvino-telemetry
    touch "$stamp"
}

# python-rtmidi reaches MIDI ports. It has no wheel from Python 3.13 on, and is compiled there.
install_rtmidi() {
    local venv=$1 wanted='python-rtmidi>=1.5'
    "$venv/bin/python" -c 'import rtmidi' 2>/dev/null && return
    pip_in "$venv" install --only-binary :all: "$wanted" 2>/dev/null && return
    install_packages g++ python3-dev pkg-config libasound2-dev libjack-jackd2-dev
    echo "Compiling python-rtmidi, for MIDI ports" >&2
    pip_in "$venv" install "$wanted"
}
