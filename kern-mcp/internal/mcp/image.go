package mcp

import (
	"bytes"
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
	}
	return object{"type": "image", "mimeType": "image/" + format, "data": data}, caption, nil
}
