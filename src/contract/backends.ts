// The arrays of a cinder.conf, as its reader hands them to the array client.

export interface UnisphereAccount {
  host: string;
  port: number;
  login: string;
  password: string;
  caPath?: string;
}

export interface Backend {
  name: string;
  /** Its `volume_driver`. */
  driver: string;
  serial: string;
  primary: UnisphereAccount;
  backups: UnisphereAccount[];
  symforce: boolean;
}

/** An enabled backend that can't be used. Cinder starts each backend on its own, so the others still can. */
export interface BackendFault {
  name: string;
  /** Its array, if that much could be read. */
  serial?: string;
  message: string;
}

export interface Backends {
  backends: Backend[];
  faults: BackendFault[];
}
