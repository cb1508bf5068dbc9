package mcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
)

// Past these, the services behind clients refuse an image, and with it the rest of the conversation.
const (
	maxImageBytes = 5 << 20 * 3 / 4 // 5 MiB in base64
	maxImageSide  = 8000
)

var errNoImage = errors.New("it is not a PNG, JPEG, GIF or WebP file")

// imageBlock goes by the content, never by a name or a cell's word for it.
func imageBlock(data []byte) (block object, caption string, err error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	caption = fmt.Sprintf("(an image of %d by %d pixels)", config.Width, config.Height)
	if len(data) > 16 && string(data[:4]) == "RIFF" && string(data[8:15]) == "WEBPVP8" {
		format, caption, err = "webp", "(an image)", nil
	}
	switch {
	case err != nil:
		return nil, "", errNoImage
	case len(data) > maxImageBytes || max(config.Width, config.Height) > maxImageSide:
		return nil, "", fmt.Errorf("it is over %d KiB or %d pixels a side; make a smaller one", maxImageBytes>>10, maxImageSide)
	case !isWhole(format, data):
		return nil, "", errors.New("the image is cut short; write it again, and close the file")
	}
	return object{"type": "image", "mimeType": "image/" + format, "data": data}, caption, nil
}

// isWhole looks for the end that a format has, which costs far less than decoding.
func isWhole(format string, data []byte) bool {
	switch format {
	case "png":
		return bytes.Contains(data, []byte("IEND\xae\x42\x60\x82"))
	case "jpeg":
		return bytes.Contains(data, []byte("\xff\xd9"))
	case "gif":
		return bytes.HasSuffix(bytes.TrimRight(data, "\x00\r\n"), []byte("\x00;"))
	}
	return int64(binary.LittleEndian.Uint32(data[4:])) <= int64(len(data)-8)
}
