package main

import "testing"

func TestConfineSaysWhatItDid(t *testing.T) {
	for want, flags := range map[string]confineFlags{
		"nobody is confined":                {undo: true},
		"user 1000 can reach only loopback": {users: []string{"1000"}, noDNS: true},
		"users 1000, 1001 can reach only loopback, 10.0.0.5/32:5432": {
			users: []string{"1000,1001"}, allow: []string{"10.0.0.5:5432"}, noDNS: true,
		},
		"all users but 0, 8470:8471 can reach only loopback; their HTTPS, HTTP and DNS go to port 8473": {
			allBut: []string{"0,8470:8471"}, capture: 8473,
		},
	} {
		plan, err := flags.plan()
		if got := describePlan(plan); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
