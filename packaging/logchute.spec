# Packs the tree that packaging/build has staged, as it is.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio

Name: logchute
Version: %{logchute_version}
Release: 1
Summary: Log collector that writes to HDFS exactly once
License: Apache-2.0
Requires(pre): shadow-utils
Recommends: krb5-libs
Suggests: lzop

%description
Takes events from Fluentd, Fluent Bit and their logger libraries, keeps them in a
durable buffer, and writes them to HDFS through WebHDFS. It reads td-agent confs.

%install
cp -a "%{logchute_tree}/." "%{buildroot}"

%pre
getent passwd logchute >/dev/null ||
  useradd --system --user-group --home-dir /var/lib/logchute --shell /sbin/nologin logchute

%post
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart logchute.service || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now logchute.service
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi

%files
%defattr(-,root,root,-)
%dir /etc/logchute
%config(noreplace) /etc/logchute/logchute.conf
/usr/bin/logchute
/usr/lib/systemd/system/logchute.service
/usr/lib/sysusers.d/logchute.conf
/usr/share/bash-completion/completions/logchute
/usr/share/fish/vendor_completions.d/logchute.fish
/usr/share/zsh/site-functions/_logchute
/usr/share/logchute
%doc /usr/share/doc/logchute
%doc /usr/share/man/man1/logchute*.1.gz
