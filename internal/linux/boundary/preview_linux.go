package boundary

import (
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/fileview"
)

func (b *Boundary) layerPaths() (list []string) {
	for _, layer := range b.spec.Layers {
		list = append(list, layer.Target)
	}
	return list
}

func (b *Boundary) observedLayers() (list []fileview.Layer) {
	for i, layer := range b.spec.Layers {
		list = append(list, fileview.Layer{Path: layer.Target, Top: b.inside.Layers[i]})
	}
	return list
}

// previewsByOverlay is false for a preview that works on a copy.
func (b *Boundary) previewsByOverlay() bool {
	return len(b.spec.Layers) > 0 && b.spec.Layers[0].Kind == mounts.Overlay
}
