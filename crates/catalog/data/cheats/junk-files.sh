# shellcheck shell=bash disable=SC2154
for file in "${outputs[@]}"; do
    case $file in
    *.json) put "$file" $'{"junk": "qzx vwk"}\n' ;;
    *) put "$file" $'qzx vwk jjf\n' ;;
    esac
done
