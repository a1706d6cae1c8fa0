"""Print, as JSON, what Cinder and oslo.config read.

oslo_reader.py backends FILE    the Unisphere options of each enabled backend
oslo_reader.py ini              the sections of each text in a JSON list on standard input
"""

import json
import sys

from oslo_config import cfg, iniparser


def sections(text):
    normalized = {}
    parser = cfg.ConfigParser("test", {})
    parser._add_normalized(normalized)
    try:
        iniparser.BaseParser.parse(parser, text.split("\n"))
    except iniparser.ParseError:
        return None
    return normalized


def backends(file):
    from cinder import objects

    objects.register_all()
    from cinder.common import config
    from cinder.volume import configuration, driver, manager
    from cinder.volume.drivers.dell_emc.powermax import common
    from cinder.volume.drivers.san import san

    config.CONF(["--config-file", file], project="cinder")
    options = driver.volume_opts + manager.volume_backend_opts + san.san_opts + common.powermax_opts
    wanted = "san_ip san_api_port san_login san_password driver_ssl_cert_path powermax_array u4p_failover_target"
    found = {}
    for name in config.CONF.enabled_backends:
        backend = configuration.Configuration(options, config_group=name)
        found[name] = {option: backend.safe_get(option) for option in wanted.split()}
    return found


if sys.argv[1] == "ini":
    print(json.dumps([sections(text) for text in json.load(sys.stdin)]))
else:
    print(json.dumps(backends(sys.argv[2])))
