package opennebula

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// imageReadings holds the last look at each image, which keeps the run's one listing of them current.
type imageReadings struct {
	mu   sync.Mutex
	byID map[int]imageReading
}

type imageReading struct {
	asked time.Time
	// image is nil for one that is gone.
	image *element
}

func (l *imageReadings) note(id int, reading imageReading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[int]imageReading{}
	}
	if !reading.asked.Before(l.byID[id].asked) {
		l.byID[id] = reading
	}
}

// correct returns a listing's images, newest first, with what has been seen since.
func (l *imageReadings) correct(listed listing) []*element {
	all := map[int]*element{}
	for _, image := range listed.objects {
		all[image.id()] = image
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, reading := range l.byID {
		if !reading.asked.Before(listed.asked) {
			all[id] = reading.image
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

// inspectImage returns nil for one that is gone.
func (inv *inventory) inspectImage(ctx context.Context, id int) (*element, error) {
	asked := time.Now()
	image, err := inv.client.get(ctx, "image.info", id)
	if hasCode(err, codeMissing) {
		err = nil
	}
	if err == nil || hasCode(err, codeAuthorization) {
		inv.readings.note(id, imageReading{asked, image})
	}
	return image, err
}

// listImages returns the images of a listing that was made after since. Those that matter are as they are now.
func (inv *inventory) listImages(ctx context.Context, since time.Time, mustReread func(*element) bool) ([]*element, error) {
	began := time.Now()
	listed, err := inv.list(ctx, images, since)
	if err != nil {
		return nil, err
	}
	if mustReread != nil && listed.asked.Before(began) {
		for _, image := range inv.readings.correct(listed) {
			if !mustReread(image) {
				continue
			}
			if _, err := inv.inspectImage(ctx, image.id()); err != nil && !hasCode(err, codeAuthorization) {
				return nil, err
			}
		}
	}
	return inv.readings.correct(listed), nil
}
