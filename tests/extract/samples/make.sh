#!/bin/sh
# Saves the three flat OpenDocument files in other formats, with LibreOffice.
set -eu
cd "$(dirname "$0")"
save() {
    source=$1
    shift
    for format; do soffice --headless --convert-to "$format" "$source"; done
}
save report.fodt doc docx odt rtf
save report.fods xls xlsx ods
save report.fodp ppt pptx odp
gzip -9nf report.ppt # mostly a blank thumbnail
