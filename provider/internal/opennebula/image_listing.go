package opennebula

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// imageLooks holds the last look at each image, which keeps the run's one listing of them current.
type imageLooks struct {
	mu   sync.Mutex
	byID map[int]imageLook
}

type imageLook struct {
	asked time.Time
	// image is nil for one that is gone.
	image *element
}

func (l *imageLooks) note(id int, look imageLook) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[int]imageLook{}
	}
	if !look.asked.Before(l.byID[id].asked) {
		l.byID[id] = look
	}
}

// correct returns a listing's images, newest first, with what has been seen since.
func (l *imageLooks) correct(listed listing) []*element {
	all := map[int]*element{}
	for _, image := range listed.objects {
		all[image.id()] = image
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, look := range l.byID {
		if !look.asked.Before(listed.asked) {
			all[id] = look.image
		}
	}
	var list []*element
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		if all[id] != nil {
			list = append(list, all[id])
		}
	}
	return list
}

// image returns nil for one that is gone.
func (inv *inventory) image(ctx context.Context, id int) (*element, error) {
	asked := time.Now()
	image, err := inv.client.get(ctx, "image.info", id)
	if hasCode(err, codeMissing) {
		err = nil
	}
	if err == nil || hasCode(err, codeAuthorization) {
		inv.looks.note(id, imageLook{asked, image})
	}
	return image, err
}

// listImages returns the images of a listing that was made after since. Those that matter are as they are now.
func (inv *inventory) listImages(ctx context.Context, since time.Time, matters func(*element) bool) ([]*element, error) {
	began := time.Now()
	listed, err := inv.list(ctx, images, since)
	if err != nil {
		return nil, err
	}
	if matters != nil && listed.asked.Before(began) {
		for _, image := range inv.looks.correct(listed) {
			if !matters(image) {
				continue
			}
			if _, err := inv.image(ctx, image.id()); err != nil && !hasCode(err, codeAuthorization) {
				return nil, err
			}
		}
	}
	return inv.looks.correct(listed), nil
}
