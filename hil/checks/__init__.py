"""Pure judgement: measurements and limits in, verdicts out. Nothing here touches a port."""
