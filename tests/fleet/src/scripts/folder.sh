#!/bin/sh
# Makes a folder named after $1, prints its path, and removes it when stdin closes.
trap '' PIPE
folder=$(mktemp -d "/tmp/$1-XXXXXX") || exit
echo "$folder"
read -r _

# Processes that are still dying may write to it for a moment.
for _ in 1 2 3 4 5 6 7 8 9 10; do
    rm -rf --one-file-system "$folder" && exit
    chmod -R u+rwX "$folder"
    sleep 0.2
done
