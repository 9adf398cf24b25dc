// Package pages is what the console and the portal share: the layout and its styles, the headers and
// the guard that browsers need, forms, and the views of endpoints, deliveries and attempts. Pages are
// rendered on the server and have no script.
//
// # A site
//
// Make one [Site] with [New], give it a mux with [Site.ServeAssets], and wrap that in [Site.Protect].
// A request's path must start with [Config.Base]. Each handler then goes:
//
//	v.Visit = site.Visit(w, r, v)  // v is the site's own type, and the view that templates get
//	v.CheckOrigin()                // refuses a form from another origin
//	v.ReadInput()                  // fills Query and Form
//	v.Owner = …                    // the session, once it is known
//	if v.ShowsAnswer() {           // a GET that follows a form
//		return
//	}
//	v.Show(name, title, data)                        // a page, or
//	v.Once(landing, func() { … Show or Redirect … }) // a change
//
// A failure goes through [Visit.Fail] before the page is shown. Signing out calls [Visit.ForgetPages].
//
// # Forms
//
// A form that is sent again within a minute, to any replica, repeats nothing and shows the first result, even
// a new secret. After a preview or an error, Back and a reload show what was typed for 10 minutes, unless it
// has a header, a client secret or a private key. A form that meets an outage, a limit or the end of its
// session is offered again.
//
// # Templates
//
// A site's page lies between {{template "top" .}} and {{template "bottom" .}}. The site defines
// "navigation" (in the bar, after the name), "banner" (above each page), "footer" and "way-back" (the
// link on the page of [Visit.ShowProblem]). It may use:
//
//	alert                view               the notice and the problem; every page has it once
//	once                 nothing            the mark, inside each form that changes something
//	field, area, time-field
//	                     [Visit.Field]      an input or a select; a text of several lines; a time in UTC
//	unsent               view               a form that could not be taken, to send again
//	url                  a URL              with its query hidden until it is asked for
//	copyable             copyable ID LABEL TEXT   a text to copy, by keyboard too
//	carried              [Visit.Carried]    the other filters, inside a form that sets one
//	pager                [Table]            the links to older and newest rows
//	when, moment         a time             relative; absolute and relative, or "Never" for nil
//	status, code         a status; a code   a badge
//	secret               view of [Secret]   the whole page of a new secret
//	recovery-fields, recovery-buttons, enabling
//	                     view with Missed   the forms of [Visit.Recover] and [Visit.Enable], with their count
//	endpoint-badge, endpoint-state
//	                     [wire.Endpoint]    its status; why it gets nothing
//	endpoint-figures     [Visit.Figures]    its success rate and counts
//	search-fields        view               the filters that [Visit.Search] reads
//	search-rows, search-event
//	                     [Search]           the deliveries; the event, and why endpoints did not get it
//	delivery-rows        [Table] of [wire.DeliveryRow]
//	delivery-details     view of [Delivery] why it waits or ended, its attempts, facts and payload
//	redeliver            view of [Delivery] the form for [Visit.Redeliver], posted to /deliveries/ID/redeliver
//	attempt              [Attempt]          one card
//
// These link to /endpoints/ID, /deliveries/ID and /deliveries?event_id= below the base. Templates also
// have the functions base, customer, join, number, span, advice and masked.
//
// # Customers
//
// With [Config.Customers], the templates above and [Visit.Fail] leave out what would map the
// operator's network: policy rules, DNS answers, and every detail that is not known to be harmless.
// A site must not print an attempt's or an error's fields itself.
package pages
