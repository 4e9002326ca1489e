/* The table behind the module linreg_leases: which handles are alive, and which Fortran variable owns each.
 *
 * Fortran copies variables without telling anyone, as in allocate(source=), so references cannot be counted. Instead a
 * variable holds a key, and the owner is the key at the address where the lease began. Numbers are never used again,
 * so a copy that later comes to lie at that address finds no lease. */
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  int64_t owner; /* An address. */
  int64_t number;
  int64_t changes; /* Tells the owner from an earlier copy of it, even if the compiler skips a final procedure. */
} Key;

typedef struct {
  Key key;
  void* handle;
  void (*destroy)(void*);
} Lease;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void* leases = NULL; /* A tree, by owner. */
static int64_t last_number = 0;
static _Atomic int64_t count = 0;

static int compare(const void* left, const void* right) {
  const int64_t a = ((const Key*)left)->owner;
  const int64_t b = ((const Key*)right)->owner;
  return (a > b) - (a < b);
}

/* The lease that `key` or its original began, or null. The caller holds the lock. */
static Lease* find(const Key* key) {
  Lease* const* const node = (Lease* const*)tfind(key, &leases, compare);
  return node != NULL && (*node)->key.number == key->number ? *node : NULL;
}

static void end(Lease* lease) {
  if (lease == NULL) return;
  lease->destroy(lease->handle);
  free(lease);
  --count;
}

/* Makes `key` the owner of `handle`, and returns that. If the key has a lease already, because another thread was first
 * to renew it, this handle goes and the other is returned. With no memory for a lease, the handle is never freed.
 *
 * An earlier lease at this address has lost its owner, and ends now. That keeps a loop from piling up handles where
 * gfortran 12 frees a variable without finalising it, as it does those of OpenMP's `private` clause. */
void* linreg_fortran_lease(Key* key, void* handle, void (*destroy)(void*)) {
  Lease* const lease = malloc(sizeof *lease);
  if (lease == NULL) return handle;
  ++count;
  pthread_mutex_lock(&lock);
  const Lease* const earlier = find(key);
  if (earlier == NULL) *key = (Key){(intptr_t)key, ++last_number, 0};
  *lease = (Lease){*key, handle, destroy};
  Lease* unwanted = lease;
  if (earlier != NULL) {
    handle = earlier->handle;
  } else {
    Lease** const node = (Lease**)tsearch(lease, &leases, compare);
    unwanted = node != NULL && *node != lease ? *node : NULL;
    if (unwanted != NULL) *node = lease;
  }
  pthread_mutex_unlock(&lock);
  end(unwanted);
  return handle;
}

int64_t linreg_fortran_lease_count(void) { return count; }

/* The handle if `key` or its original still owns it, and otherwise null. */
void* linreg_fortran_shared(const Key* key) {
  pthread_mutex_lock(&lock);
  const Lease* const lease = find(key);
  void* const handle = lease != NULL ? lease->handle : NULL;
  pthread_mutex_unlock(&lock);
  return handle;
}

/* The handle if `key` is its owner, and otherwise null. The key is written only if `to_change` is set. */
void* linreg_fortran_owned(Key* key, bool to_change) {
  if (key->owner != (intptr_t)key) return NULL;
  pthread_mutex_lock(&lock);
  Lease* const lease = find(key);
  const bool owned = lease != NULL && lease->key.changes == key->changes;
  if (owned && to_change) lease->key.changes = ++key->changes;
  pthread_mutex_unlock(&lock);
  return owned ? lease->handle : NULL;
}

/* Destroys the handle if the lease began at the address of `key`. */
void linreg_fortran_release(const Key* key) {
  if (key->owner != (intptr_t)key) return;
  pthread_mutex_lock(&lock);
  Lease* const lease = find(key);
  if (lease != NULL) tdelete(key, &leases, compare);
  pthread_mutex_unlock(&lock);
  end(lease);
}
