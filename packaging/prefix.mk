# Every make of the build reads this first. Kerberos and Cyrus SASL are configured with a prefix in
# cargo's target folder, and would look for confs and plugins there on every host that runs the
# binary. Their code gets a prefix that only root can create; they still install into the first.
%.o: prefix = /usr/lib/logchute
%.lo: prefix = /usr/lib/logchute
osconf.h: prefix = /usr/lib/logchute
