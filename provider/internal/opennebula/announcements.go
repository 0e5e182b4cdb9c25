package opennebula

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// announcements is what the operations of one run tell each other. The zero value is ready.
type announcements struct {
	// previewed holds the names of the images that the run would make.
	previewed sync.Map
	// released holds the ids of the images that a VM is about to give up.
	released sync.Map
	// staged holds the ids of the images whose replacement is being downloaded.
	staged sync.Map
	// madeVMs and madeImages hold the ids that the run's creates have returned. A replacement can
	// finish what the resource that it replaces has left unfinished, whose delete must then spare it.
	madeVMs, madeImages sync.Map
}

func has(set *sync.Map, key any) bool {
	_, ok := set.Load(key)
	return ok
}

// announcementPatience is how long an operation that runs beside ours gets to say what it will do.
const announcementPatience = 3 * time.Second

// willBeReleased reports whether this run takes the image off the VM that has it.
func (c *Cloud) willBeReleased(ctx context.Context, image int) bool {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("a VM of this run to give up image %d", image), Timeout: announcementPatience}
	return lifecycle.Wait(ctx, awaited, func(context.Context) (lifecycle.Seen, error) {
		return lifecycle.Seen{Done: has(&c.announced.released, image)}, nil
	}) == nil
}
