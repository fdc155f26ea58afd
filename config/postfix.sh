#!/bin/sh
# Run as root. These lines add to your settings, and running them twice changes nothing.
add() { case " $(postconf -h "$1") " in *" $2"[\ ,]*) ;; *) postconf -e "$1 = $(postconf -h "$1") $2" ;; esac; }

# The gateway judges its mail during the SMTP transaction. While it is stopped, all mail is accepted without it.
add smtpd_milters \
    '{ unix:replygate/milter.sock, default_action=accept, protocol=6, command_timeout=10s, content_timeout=60s }'

# What the milter did not see comes by LMTP. Names below the domain are refused at RCPT, so they cannot bounce.
add relay_domains 'agents.example.com'
add transport_maps 'inline:{ {agents.example.com = replygate:unix:replygate/lmtp.sock} }'
add transport_maps 'inline:{ {.agents.example.com = error:5.1.2 No such domain} }'
[ -z "$(postconf -hx relay_recipient_maps)" ] || add relay_recipient_maps 'inline:{ @agents.example.com=ok }'

# That transport names the sender's real address for SPF, and leaves signed bytes alone for DKIM.
postconf -M 'replygate/unix = replygate unix - - y - - lmtp'
postconf -P replygate/unix/lmtp_send_xforward_command=yes replygate/unix/lmtp_tls_security_level=none
postconf -P replygate/unix/disable_mime_output_conversion=yes replygate/unix/lmtp_line_length_limit=0

postfix reload
