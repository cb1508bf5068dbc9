#!/bin/sh
# Runs inside the root of the WSL distribution, to finish it.
set -eu
dpkg --install /tmp/kern.deb
useradd --create-home --uid 1000 --shell /bin/bash kern
printf '[user]\ndefault=kern\n\n[interop]\nappendWindowsPath=false\n' >/etc/wsl.conf
# These are the builder's. WSL writes the last two itself.
: >/etc/apt/sources.list
rm -f /tmp/kern.deb /tmp/wsl-setup.sh /etc/hostname /etc/resolv.conf
