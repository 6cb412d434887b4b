#!/bin/sh
# Lists what the Dockerfiles here may have made: mode, owner, path, and link target or checksum.
find /out /opt /srv /mnt /media /home /usr/local/bin /run/secrets /root/.cache /var/cache/tool 2>/dev/null |
    LC_ALL=C sort | while IFS= read -r path; do
    if [ -L "$path" ]; then
        detail=" -> $(readlink "$path")"
    elif [ -f "$path" ]; then
        detail=" $(stat -c %h "$path") $(cksum <"$path")"
    else
        detail=
    fi
    echo "$(stat -c '%A %u:%g' "$path") $path$detail"
done
stat -c '%A %u:%g %n' /bin /etc /root /run /tmp /var/run /var/tmp
echo "$(id -u):$(id -g) in $PWD"
env | grep '^APP_' | LC_ALL=C sort
