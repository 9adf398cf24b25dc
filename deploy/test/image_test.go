//go:build integration

package test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// newPodman returns a shell for podman, which keeps all its state in the test's own folders.
func newPodman(t *testing.T) shell {
	shell{t: t}.run("mount", "-t", "tmpfs", "tmpfs", "/var/lib")
	return shell{t: t, dir: root, env: []string{
		"CONTAINERS_STORAGE_CONF=" + write(t, scratch+"/storage.conf", `[storage]
			driver = "vfs"
			graphroot = "/var/lib/containers/storage"
			runroot = "/run/containers/storage"`),
		"CONTAINERS_CONF=" + write(t, scratch+"/containers.conf", `[containers]
			default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
			pids_limit = 0
			[network]
			network_backend = "netavark"
			[engine]
			runtime = "runc"
			cgroup_manager = "cgroupfs"
			events_logger = "file"
			image_default_format = "v2s2"`),
	}}
}

// downloadModules gets what the Dockerfile will ask for, while there is a network.
func downloadModules(t *testing.T) {
	if os.Getenv(buildDirVariable) == "" {
		shell{t: t, dir: root}.run("go", "mod", "download")
	}
}

func baseImage(t *testing.T) string {
	return regexp.MustCompile(`(?m)^FROM (\S+) AS build$`).FindStringSubmatch(read(t, "../Dockerfile"))[1]
}

// buildImage runs the Dockerfile. No image can be pulled here, so this machine's Go stands in for golang's.
func buildImage(t *testing.T, podman shell) {
	podman.run("sh", "-ec", `mkdir -p $1/tmp $1/etc/ssl/certs; cd $1
		for dir in bin lib lib64; do ln -s usr/$dir $dir; done
		cp $2 etc/ssl/certs/ca-certificates.crt
		tar -c . | podman import --change 'ENV PATH=/goroot/bin:/usr/bin' --change 'ENV GOMODCACHE=/modules' \
			--change 'ENV GOCACHE=/cache' --change 'ENV GOPROXY=off' - docker.io/library/$0`,
		baseImage(t), scratch+"/base", certificateFile)
	dirs := strings.Split(podman.run("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
	podman.run("podman", "build", "--format=docker", "--pull-never", "--network=host", "--isolation=chroot",
		"--layers=false", "--volume=/usr:/usr:ro", "--volume="+dirs[0]+":/goroot:ro", "--volume="+dirs[1]+":/modules",
		"--volume="+dirs[2]+":/cache", "--file=deploy/Dockerfile", "--build-arg=VERSION=v1.2.3",
		"--tag=postern:local", ".")
}

// service is one of a Compose file.
type service struct {
	Image, User      string
	Command, Volumes []string
	Environment      map[string]string
	ReadOnly         bool                                  `json:"read_only"`
	CapAdd           []string                              `json:"cap_add"`
	CapDrop          []string                              `json:"cap_drop"`
	SecurityOpt      []string                              `json:"security_opt"`
	NetworkMode      string                                `json:"network_mode"`
	DependsOn        map[string]struct{ Condition string } `json:"depends_on"`
}

// flags are those of "podman run" for the service.
func (s service) flags() (flags []string) {
	for flag, values := range map[string][]string{
		"--cap-add=": s.CapAdd, "--cap-drop=": s.CapDrop, "--security-opt=": s.SecurityOpt, "--volume=": s.Volumes,
		"--user=":    strings.Fields(s.User),
		"--network=": strings.Fields(strings.Replace(s.NetworkMode, "service", "container", 1)),
	} {
		for _, value := range values {
			flags = append(flags, flag+value)
		}
	}
	for name, value := range s.Environment {
		flags = append(flags, "--env="+name+"="+value)
	}
	if s.ReadOnly {
		flags = append(flags, "--read-only", "--read-only-tmpfs=false")
	}
	return flags
}

func TestLiveTheImageRunsAndConfinesItsNeighbour(t *testing.T) {
	downloadModules(t)
	if !isolated(t) {
		return
	}
	n := newNetwork(t)
	shell{t: t}.echo(":7")
	var project struct{ Services map[string]service }
	must(t, yaml.Unmarshal([]byte(shell{t: t, env: []string{"WEBHOOK_URL=" + receiverURL, "POSTERN_TOKEN=" + token}}.
		run("docker-compose", "--file=../compose/confined.yaml", "config")), &project))
	postern, confine, app := project.Services["postern"], project.Services["confine"], project.Services["app"]
	if app.DependsOn["confine"].Condition != "service_completed_successfully" {
		t.Errorf("the application does not wait for its confinement: %v", app.DependsOn)
	}
	podman := newPodman(t)
	buildImage(t, podman)
	run := func(s service, args ...string) {
		podman.run("podman", slices.Concat([]string{"run"}, s.flags(), args)...)
	}
	inspect := func(format string) string {
		return strings.TrimSpace(podman.run("podman", "inspect", "--type=container", "--format="+format, "postern"))
	}
	awaitHealth := func() {
		eventually(t, "the image's own check passes", func() bool {
			_, err := podman.try("podman", "healthcheck", "run", "postern")
			return err == nil
		})
	}

	// The image's own roots are the only ones that it has.
	run(postern, "--detach", "--name=postern", "--network=ns:"+machineNamespace, "--env="+labSettings[0], postern.Image)
	awaitHealth()
	wantText(t, podman.run("podman", "exec", "postern", "/usr/bin/postern", "version"), "postern v1.2.3 ")
	wantText(t, read(t, "/proc/"+inspect("{{.State.Pid}}")+"/status"), "Uid:\t65532\t")
	if mounts := read(t, "/proc/"+inspect("{{.State.Pid}}")+"/mounts"); !regexp.MustCompile(`(?m)^\S+ / \S+ ro,`).
		MatchString(mounts) {
		t.Errorf("the root can be written:\n%s", mounts)
	}

	// The probe takes the place of the application's image.
	app.Volumes = []string{buildDir + ":" + buildDir + ":ro"}
	inApp := shell{t: t, env: podman.env, prefix: slices.Concat([]string{"podman", "run", "--rm", "--no-healthcheck",
		"--entrypoint="}, app.flags(), []string{postern.Image})}
	inApp.wantOutcome("reached", everyWayOut...)
	run(confine, slices.Concat([]string{"--rm", "--no-healthcheck", confine.Image}, confine.Command)...)
	inApp.wantOutcome("refused", everyWayOut...)
	inApp.wantDelivery(token)
	distroless := inApp
	distroless.prefix = slices.Insert(slices.Clone(inApp.prefix), len(inApp.prefix)-1, "--user=65532:65532")
	distroless.wantOutcome("refused", everyWayOut...)

	var stored struct{ ID string }
	_, answer, _ := strings.Cut(inApp.call("POST", "/v1/deliveries", token, draft(receiverURL)), "202 ")
	must(t, json.Unmarshal([]byte(answer), &stored))
	eventually(t, "the stored delivery arrives", func() bool { return len(n.deliveries()) == 2 })
	wantTimeZones(t, inApp)
	eventually(t, "the event that matches arrives", func() bool { return len(n.deliveries()) == 3 })
	podman.run("podman", "stop", "--time=140", "postern")
	if status := inspect("{{.State.ExitCode}}"); status != "0" {
		t.Errorf("stopped with status %s", status)
	}

	// A new container has only the volume to go by.
	podman.run("podman", "rm", "postern")
	run(postern, "--detach", "--name=postern", "--network=ns:"+machineNamespace, postern.Image)
	awaitHealth()
	wantText(t, inApp.call("GET", "/v1/deliveries/"+stored.ID, token, ""), `"status":"delivered"`)
	podman.run("podman", "rm", "--force", "postern")
}

// wantTimeZones is for the image, which has neither zone files nor a GOROOT. Anywhere else Go would find one of them.
func wantTimeZones(t *testing.T, inApp shell) {
	wantText(t, inApp.call("POST", "/v1/endpoints", token, `{"org": "acme", "name": "shop", "url": "`+receiverURL+`",
		"filter": "timestamp(event.timestamp).getHours(\"Europe/Berlin\") < 18"}`), "201 ")
	publishAt := func(time string) string {
		return inApp.call("POST", "/v1/events", token, `{"org": "acme", "type": "a", "data": {}, "timestamp": "`+time+`"}`)
	}
	// In summer, Berlin is two hours ahead.
	wantText(t, publishAt("2026-07-01T15:59:00Z"), `"deliveries":[{`)
	wantText(t, publishAt("2026-07-01T16:00:00Z"), `"deliveries":[]`)
}
