package opennebula

import (
	"context"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// announcements is the one place where a call tells the later or concurrent calls of its run something: a preview
// what it would create, an update what it will detach, a rehearsal what it has begun, and a create what it has made.
// It is safe for concurrent use, and the zero value is ready.
type announcements struct {
	// previewed holds the names of the images that a preview would create, so that a VM's preview can refer to them.
	previewed collections.Set[string]
	// released holds the ids of the images that a VM is about to detach, so that another VM can wait for them.
	released collections.Set[int]
	// staged holds the ids of the images whose replacement is being downloaded, so that their delete spares the download.
	staged collections.Set[int]
	// madeVMs and madeImages hold the ids that the run's creates have returned. A replacement can
	// finish what the resource that it replaces has left unfinished, whose delete must then spare it.
	madeVMs, madeImages collections.Set[int]
}

// announcementPatience is how long an operation that runs beside ours gets to say what it will do.
const announcementPatience = 3 * time.Second

// willBeReleased reports whether this run takes the image off the VM that has it.
func (a *announcements) willBeReleased(ctx context.Context, image int) bool {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("a VM of this run to give up image %d", image), Timeout: announcementPatience}
	return lifecycle.Wait(ctx, awaited, func(context.Context) (lifecycle.Seen, error) {
		return lifecycle.Seen{Done: a.released.Has(image)}, nil
	}) == nil
}
